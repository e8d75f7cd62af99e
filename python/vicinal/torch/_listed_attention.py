"""Attention with a score for each edge at hand, for edge attributes and for showing the weights."""

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._edges import Edges
from vicinal.torch._layer import reduction_of
from vicinal.torch.functional import aggregate, edge_softmax


def with_loops(
    edges: Edges, attributes: Tensor | None, fill: float | Tensor | str | None
) -> tuple[Tensor, Tensor | None]:
    """In PyG's order: the edges that are no loops, and then, unless `fill` is None, a loop at each
    node. A string reduces the attributes of the node's in-edges."""
    edges.plan(may_guess=False)  # refuses an id that indexing would crash on
    ends = edges.ends()
    if attributes is not None:
        if attributes.dim() > 2 or attributes.size(0) != edges.count:
            raise InputError(
                f"edge_attr is {list(attributes.shape)}; give a row for each of {edges.count} edges"
            )
        attributes = attributes.unsqueeze(1) if attributes.dim() == 1 else attributes
    if fill is None:
        return ends, attributes

    kept, nodes = ends[0] != ends[1], min(edges.sources, edges.targets)
    ends = ends[:, kept]
    if attributes is not None:
        attributes = attributes[kept]
        if isinstance(fill, str):
            second_row = ends[0 if edges.flipped else 1]  # whatever the flow, as in PyG
            to_targets = torch.stack([torch.arange(ends.size(1), device=ends.device), second_row])
            own = aggregate(to_targets, attributes, reduction_of(fill), None, edges.targets)[:nodes]
        else:
            own = torch.as_tensor(fill).to(attributes).expand(nodes, attributes.size(1))
        attributes = torch.cat([attributes, own])
    return torch.cat([ends, torch.arange(nodes, device=ends.device).expand(2, -1)], 1), attributes


def attend(
    ends: Tensor, scores: Tensor, values: Tensor, targets: int, dropout: float
) -> tuple[Tensor, Tensor]:
    """Each target's sum by head, and the weights of that."""
    weights = edge_softmax(ends, scores, (values.size(0), targets))
    weights = torch.dropout(weights, dropout, dropout > 0)
    return aggregate(ends, values, "sum", weights, targets), weights
