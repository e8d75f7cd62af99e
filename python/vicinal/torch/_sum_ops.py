"""Sums over edges. Each one's gradient is another of them, so any order of gradient exists."""

from typing import Any

import torch
from torch import Tensor

from vicinal.torch import _norm
from vicinal.torch._library import Op
from vicinal.torch._plan import plan_of
from vicinal.torch._tall import column_sums

Gradients = tuple[Tensor | None, ...]


@Op
def edge_sum(
    x: Tensor,
    plan: Tensor,
    weights: Tensor | None,
    extra: Tensor | None,
    bias: Tensor | None,
    rows: int,
    back: bool,
) -> Tensor:
    """At the targets, or if `back` at the sources and without a bias: see Plan.sum."""
    return plan_of(plan).sum(x, back, weights, extra, bias)


def room_for_sum(x: Tensor, *others: Any) -> Tensor:
    return x.new_empty(others[4], x.size(1))


def keep_for_sum(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, ctx.plan, weights, extra, _, _, ctx.back = inputs
    ctx.rows = x.size(0)
    ctx.save_for_backward(x if any(ctx.needs_input_grad[2:4]) else None, weights, extra)


def sum_gradients(ctx: Any, gradient: Tensor) -> Gradients:
    x, weights, extra = ctx.saved_tensors
    needs = ctx.needs_input_grad
    of_x = of_weights = of_extra = of_bias = None
    if needs[0]:
        of_x = edge_sum(gradient, ctx.plan, weights, extra, None, ctx.rows, not ctx.back)
    if needs[2]:
        sources, targets = (gradient, x) if ctx.back else (x, gradient)
        of_weights = edge_dot(sources, targets, ctx.plan, weights.size(0))
    if needs[3]:
        of_extra = (gradient * x).sum(dtype=torch.float32).view(1)
    if needs[4]:
        of_bias = column_sums(gradient)
    return of_x, None, of_weights, of_extra, of_bias, None, None


edge_sum.shapes(room_for_sum)
edge_sum.gradient(sum_gradients, keep_for_sum)


@Op
def edge_dot(sources: Tensor, targets: Tensor, plan: Tensor, edges: int) -> Tensor:
    """As float32."""
    return plan_of(plan).topology.dots(sources, targets)


@edge_dot.shapes
def _(sources: Tensor, targets: Tensor, plan: Tensor, edges: int) -> Tensor:
    return sources.new_empty(edges, dtype=torch.float32)


def keep_for_dot(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.plan = inputs[2]


def dot_gradients(ctx: Any, gradient: Tensor) -> Gradients:
    sources, targets = ctx.saved_tensors
    of_sources = of_targets = None
    if ctx.needs_input_grad[0]:
        of_sources = edge_sum(targets, ctx.plan, gradient, None, None, sources.size(0), True)
    if ctx.needs_input_grad[1]:
        of_targets = edge_sum(sources, ctx.plan, gradient, None, None, targets.size(0), False)
    return of_sources, of_targets, None, None


edge_dot.gradient(dot_gradients, keep_for_dot)


@Op
def in_degrees(like: Tensor, plan: Tensor, targets: int) -> Tensor:
    """As float32."""
    return plan_of(plan).in_degrees().clone()


@in_degrees.shapes
def _(like: Tensor, plan: Tensor, targets: int) -> Tensor:
    return like.new_empty(targets, dtype=torch.float32)


@Op
def inverse_roots(degrees: Tensor) -> Tensor:
    """An op, so that compiled code refuses a negative degree too."""
    return _norm.inverse_roots(degrees)


@inverse_roots.shapes
def _(degrees: Tensor) -> Tensor:
    return torch.empty_like(degrees)


def keep_for_roots(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output)


def root_gradients(ctx: Any, gradient: Tensor) -> Tensor:
    roots: Tensor = ctx.saved_tensors[0]
    return -0.5 * roots**3 * gradient


inverse_roots.gradient(root_gradients, keep_for_roots)
