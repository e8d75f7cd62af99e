"""A graph as attention sees it: with one self loop at each node, and the loops' attributes."""

from typing import Any

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._aggregation import reduction_of
from vicinal.torch._edges import Edges, with_loops
from vicinal.torch._lazy.tokens import planned, settled
from vicinal.torch._norm import Weighing
from vicinal.torch._segments import segment_reduce
from vicinal.torch._sparse import matrix_like
from vicinal.torch.functional import aggregate


class AttentionGraph:
    """`fill` makes the attributes of the loops, and is None if there are to be none. If
    `is_planned`, the plan renews them: the given loops keep their rows, which nothing reads."""

    def __init__(
        self,
        edges: Edges,
        attributes: Tensor | None,
        fill: float | Tensor | str | None,
        is_planned: bool,
    ) -> None:
        self._edges, self._is_planned = edges, is_planned
        self._loops = None if fill is None else min(edges.sources, edges.targets)
        self.size = edges.sources, edges.targets
        if is_planned:
            plan = edges.plan(Weighing(loops="keep" if fill is None else "renew"))
            count = edges.count + (self._loops or 0)
            self.edge_index = planned(
                plan, edges.like, *self.size, count, edges.flipped, edges.is_distributed
            )
        else:
            self.edge_index = self._listed()
        self.attributes = None if attributes is None else self._with_loops(attributes, fill)

    def _listed(self) -> Tensor:
        ends = self._edges.edge_index()
        return ends if self._loops is None else with_loops(ends, self._loops)

    def _with_loops(self, attributes: Tensor, fill: float | Tensor | str | None) -> Tensor:
        edges = self._edges
        if attributes.dim() > 2 or attributes.size(0) != edges.count:
            raise InputError(
                f"edge_attr is {list(attributes.shape)}; give a row for each of {edges.count} edges"
            )
        attributes = attributes.unsqueeze(1) if attributes.dim() == 1 else attributes
        if self._loops is None:
            return attributes
        ends = edges.ends() if self._is_planned else edges.edge_index()
        is_loop = ends[0] == ends[1]
        if not isinstance(fill, str):
            own = torch.as_tensor(fill).to(attributes).expand(self._loops, attributes.size(1))
        elif (reduce := reduction_of(fill)) is None:
            raise InputError(f"there is no fill_value {fill!r}; choose sum, mean, max or min")
        else:
            # As in PyG, by the second row whatever the flow. The loops go to a spare node.
            second = ends[0 if edges.flipped and self._is_planned else 1]
            nodes = torch.where(is_loop, edges.targets, second)
            if self._is_planned:
                to_nodes = torch.stack([torch.arange(edges.count, device=ends.device), nodes])
                own = aggregate(to_nodes, attributes, reduce, None, edges.targets + 1)
            else:
                own = segment_reduce(attributes, nodes, edges.targets + 1, reduce)
        return torch.cat(
            [attributes if self._is_planned else attributes[~is_loop], own[: self._loops]]
        )

    def shown(self, weights: Tensor) -> Any:
        """The edges with their weights, as PyG returns them for this form of graph."""
        edges, weights = self._edges, settled(weights)
        ends = edges.ends().flip(0) if edges.flipped else edges.ends()
        if self._loops is not None:
            if self._is_planned:
                weights = torch.cat(
                    [weights[: edges.count][ends[0] != ends[1]], weights[edges.count :]]
                )
            ends = with_loops(ends, self._loops)
        if edges.values is None:
            return ends, weights
        matrix = matrix_like(edges.given, ends, weights, self.size)
        return matrix if edges.is_sparse_tensor else (matrix, matrix.values())
