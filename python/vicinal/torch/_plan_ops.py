"""The ops that turn a graph into a plan's token."""

import torch
from torch import Tensor

from vicinal.torch._library import Op
from vicinal.torch._plan import Request
from vicinal.torch._planner import placed, planner_of


@Op
def plan(
    edges: Tensor,
    key: int,
    weights: Tensor | None,
    stored_weights: bool,
    sources: int,
    targets: int,
    flipped: bool,
    loops: str,
    reduce: str,
    normalizes: bool,
    fill: float,
    exchanges: bool,
    lasting: bool,
    compiled: bool,
) -> Tensor:
    """Of an edge_index; or of the Graph with `key`, on the device of `edges`, if that is not -1."""
    request = Request(sources, targets, flipped, loops, reduce, normalizes, fill, exchanges)
    if key < 0:
        return planner_of(edges, compiled).plan(edges, weights, request, lasting, compiled).token()
    graph = placed(key, edges.device)
    if stored_weights:
        weights, compiled = graph.weights, False
    return graph.planner.plan(graph.ends, weights, request, True, compiled).token()


@plan.shapes
def _(*_: object) -> Tensor:
    return torch.empty(1, dtype=torch.int64, device="cpu")


@Op
def graph_edges(like: Tensor, key: int, edges: int) -> tuple[Tensor, Tensor]:
    """A Graph's edge_index and weights, on the device of `like`."""
    graph = placed(key, like.device)
    ones = like.new_ones(edges, dtype=torch.float32)
    return graph.ends.long(), ones if graph.weights is None else graph.weights.clone()


@graph_edges.shapes
def _(like: Tensor, key: int, edges: int) -> tuple[Tensor, Tensor]:
    return like.new_empty(2, edges, dtype=torch.int64), like.new_empty(edges, dtype=torch.float32)
