"""PyG's gcn_norm, in tensor ops that serve for constant weights and for learnt ones."""

from collections.abc import Callable

import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.torch._runtime import is_capturing


def with_loop_weights(ends: Tensor, weights: Tensor, nodes: int, loops: str, fill: float) -> Tensor:
    """The weights, followed by those of the one self loop that each node then has.

    Under "renew" that is the weight of its last loop, or `fill`. Under "add", as PyG treats a
    sparse matrix, it is the sum of both.
    """
    if loops == "keep":
        return weights
    edges = weights.size(0)
    places = torch.where(ends[0] == ends[1], torch.arange(edges, device=ends.device), -1)
    targets = ends[1].long().clamp(0, max(nodes - 1, 0))  # the plan refuses a stray by name
    last = places.new_full((nodes,), -1).scatter_reduce(0, targets, places, "amax")
    own = torch.cat([weights, weights.new_full((1,), 0 if loops == "add" else fill)])[last]
    return torch.cat([weights, own + fill if loops == "add" else own])


def inverse_roots(degrees: Tensor, may_be_negative: bool) -> Tensor:
    if may_be_negative and not is_capturing(degrees.device) and (negative := degrees < 0).any():
        node = int(negative.nonzero()[0])
        raise InputError(
            f"the edge weights give node {node} a negative degree, {float(degrees[node]):g}, and "
            "GCN divides by its square root; use weights that are not negative"
        )
    return degrees.rsqrt().masked_fill_(degrees == 0, 0)


def normalized(
    ends: Tensor,
    weights: Tensor | None,
    roots: Tensor,
    loops: str,
    extend: Callable[[Tensor], Tensor],
) -> Tensor:
    """`extend` gives a matrix of the targets' values the rows of the other sources."""
    of_sources = extend(roots.unsqueeze(1)).squeeze(1)
    factors = of_sources[ends[0]] * roots[ends[1]]
    if loops != "keep":
        factors = torch.cat([factors, roots * roots])
    return factors if weights is None else factors * weights
