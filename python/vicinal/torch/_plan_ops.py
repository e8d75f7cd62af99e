"""The ops that turn a graph into a plan's token."""

from importlib import import_module

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from vicinal.torch._library import Op
from vicinal.torch._norm import Weighing
from vicinal.torch._plan import Request
from vicinal.torch._planner import Keeper, Lookup, graph_on


@Op
def plan(
    edges: Tensor,
    key: int,
    weights: Tensor | None,
    stored_weights: bool,
    sources: int,
    targets: int,
    flipped: bool,
    reduce: str,
    loops: str,
    normalizes: bool,
    fill: float,
    lasting: bool,
) -> Tensor:
    """`Lookup.plan`, for code that is traced."""
    request = Request(sources, targets, flipped, Weighing(reduce, loops, normalizes, fill))
    return Lookup(edges, key).plan(request, weights, stored_weights, lasting).token()


# Compiled code knows no layers.
compiled_keeper = Keeper()


@Op
def kept_plan(edges: Tensor, sources: int, targets: int, flipped: bool) -> Tensor:
    """Of an edge_index that compiled code may make anew in each call."""
    request = Request(sources, targets, flipped, Weighing())
    return Lookup(edges, -1, compiled_keeper).plan(request, None, False, False).token()


def token_shape(*_: object) -> Tensor:
    # Only a compiler asks, and its passes take seconds to import.
    with _disable_current_modes():
        import_module("vicinal.torch._inductor")
    return torch.empty(1, dtype=torch.int64, device="cpu")


plan.shapes(token_shape)
kept_plan.shapes(token_shape)


@Op
def graph_edges(like: Tensor, key: int, edges: int) -> tuple[Tensor, Tensor]:
    """A Graph's edge_index and weights, on the device of `like`."""
    graph = graph_on(key, like.device)
    ones = like.new_ones(edges, dtype=torch.float32)
    return graph.ends.long(), ones if graph.weights is None else graph.weights.clone()


@graph_edges.shapes
def _(like: Tensor, key: int, edges: int) -> tuple[Tensor, Tensor]:
    return like.new_empty(2, edges, dtype=torch.int64), like.new_empty(edges, dtype=torch.float32)
