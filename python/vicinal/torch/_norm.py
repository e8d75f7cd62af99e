"""The factor on each edge, in tensor ops that serve for constant weights and for learnt ones."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._runtime import is_capturing, why_plain_ops


class Weighing(NamedTuple):
    reduce: str = "sum"
    # "renew" gives each node one self loop, of the weight of its last one or else `fill`. "add", as
    # PyG treats a sparse matrix, gives it the sum of both. "set", as it treats a
    # SparseTensor, gives it `fill` alone.
    loops: str = "keep"
    normalizes: bool = False  # as PyG's gcn_norm
    fill: float = 1.0


def factors_of(
    weighing: Weighing,
    ends: Tensor,
    weights: Tensor | None,
    size: tuple[int, int],
    degrees: Callable[[Tensor | None], Tensor],
    roots_of: Callable[[Tensor], Tensor],
    dot: Callable[[Tensor, Tensor], Tensor],
) -> Tensor | None:
    """For the edges, and then the loops that are added. None if all are 1.

    `degrees` sums values over each target's in-edges, and `dot` is the product of each edge's ends.
    """

    def times(of_sources: Tensor, of_targets: Tensor) -> Tensor:
        scale = dot(of_sources.unsqueeze(1), of_targets.unsqueeze(1))
        return scale if weights is None else scale * weights

    if weights is not None and weighing.loops != "keep":
        weights = torch.cat([weights, loop_weights(weighing, ends, weights, size[1])])
    if weighing.normalizes:
        roots = roots_of(degrees(weights))
        weights = times(roots, roots)
    if weighing.reduce == "mean":
        fractions = degrees(None).clamp(min=1).reciprocal()
        weights = times(fractions.new_ones(size[0]), fractions)
    return weights


def loop_weights(weighing: Weighing, ends: Tensor, weights: Tensor, nodes: int) -> Tensor:
    if weighing.loops == "set":
        return weights.new_full((nodes,), weighing.fill)
    places = torch.where(ends[0] == ends[1], torch.arange(ends.size(1), device=ends.device), -1)
    targets = ends[1].long().clamp(0, max(nodes - 1, 0))  # the plan refuses a stray by name
    last = places.new_full((nodes,), -1).scatter_reduce(0, targets, places, "amax")
    adds = weighing.loops == "add"
    given = torch.cat([weights, weights.new_full((1,), 0 if adds else weighing.fill)])[last]
    return given + weighing.fill if adds else given


def inverse_roots(degrees: Tensor) -> Tensor:
    negative = degrees < 0
    if is_capturing(degrees.device):
        torch._assert_async(~negative.any(), "vicinal: the edge weights make a GCN degree negative")
    elif not why_plain_ops() and negative.any():
        node = int(negative.nonzero()[0])
        raise InputError(
            f"the edge weights give node {node} a negative degree, {float(degrees[node]):g}, and "
            "GCN divides by its square root; use weights that are not negative"
        )
    return degrees.rsqrt().masked_fill(degrees == 0, 0)
