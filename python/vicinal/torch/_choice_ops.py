"""Ops that choose among a node's in-edges: extremes, softmax and attention.

Their gradients have no gradients.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from vicinal._native import Operator
from vicinal.torch._library import Op
from vicinal.torch._plan import plan_of
from vicinal.torch._sum_ops import Gradients


class LastGradient(torch.autograd.Function):
    """Ties a gradient to what it was made from, so that going on through it raises. torch's
    once_differentiable is passed over by autograd.grad, which then misses a term."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *_: Tensor | None) -> Tensor:
        return gradient.view_as(gradient)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> NoReturn:
        raise NotImplementedError("max, min, edge_softmax and attention have no second gradient")


def last(gradient: Tensor, *sources: Tensor | None) -> Tensor:
    tie: Callable[..., Tensor] = LastGradient.apply
    return tie(gradient, *sources) if torch.is_grad_enabled() else gradient


@Op
def edge_extreme(x: Tensor, plan: Tensor, rows: int) -> Tensor:
    found = plan_of(plan)
    return found.topology.spmm(x, sign=found.sign, weights=found.weights())


@edge_extreme.shapes
def _(x: Tensor, plan: Tensor, rows: int) -> Tensor:
    return x.new_empty(rows, x.size(1))


@Op
def edge_extreme_backward(gradient: Tensor, x: Tensor, out: Tensor, plan: Tensor) -> Tensor:
    found, of_x = plan_of(plan), x.new_empty(x.shape)
    topology, weights = found.topology, found.weights()
    inputs = [x] if weights is None else [x, topology.to_edges(weights)]
    operator = Operator.max if found.sign > 0 else Operator.min
    topology.apply((operator, 1, 0, 0, None), inputs, [out], gradient, [of_x])
    return of_x


@edge_extreme_backward.shapes
def _(gradient: Tensor, x: Tensor, out: Tensor, plan: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def keep_for_extreme(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)
    ctx.plan = inputs[1]


def extreme_gradients(ctx: Any, gradient: Tensor) -> Gradients:
    x, out = ctx.saved_tensors
    with torch.no_grad():
        of_x = edge_extreme_backward(gradient, x, out, ctx.plan)
    return last(of_x, gradient), None, None


edge_extreme.gradient(extreme_gradients, keep_for_extreme)


@Op
def edge_softmax(scores: Tensor, plan: Tensor) -> Tensor:
    """Of float32 scores."""
    return plan_of(plan).topology.on_edges(Operator.edge_softmax, scores)


@Op
def edge_softmax_backward(gradient: Tensor, out: Tensor, plan: Tensor) -> Tensor:
    topology = plan_of(plan).topology
    return topology.on_edges(Operator.edge_softmax_gradient, out, gradient)


def like_first(first: Tensor, *_: object) -> Tensor:
    return first.new_empty(first.shape)


def keep_for_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output)
    ctx.plan = inputs[1]


def softmax_gradients(ctx: Any, gradient: Tensor) -> Gradients:
    [out] = ctx.saved_tensors
    with torch.no_grad():
        of_scores = edge_softmax_backward(gradient, out, ctx.plan)
    return last(of_scores, gradient, out), None


edge_softmax.shapes(like_first)
edge_softmax_backward.shapes(like_first)
edge_softmax.gradient(softmax_gradients, keep_for_softmax)


def attention_of(inputs: Sequence[Tensor | None]) -> Operator:
    if inputs[4] is not None:
        return Operator.gatv2_attention
    return Operator.additive_attention if inputs[1] is None else Operator.dot_attention


def present(inputs: Sequence[Tensor | None]) -> list[Tensor]:
    return [tensor for tensor in inputs if tensor is not None]


@Op
def attend(
    values: Tensor,
    queries: Tensor | None,
    source_scalars: Tensor | None,
    target_scalars: Tensor | None,
    vector: Tensor | None,
    plan: Tensor,
    seed: Tensor | None,
    rows: int,
    heads: int,
    slope: float,
    dropout: float,
) -> tuple[Tensor, Tensor]:
    """The output, and what gives each softmax again. What is given decides the logit: the scalars
    for GAT's, queries too for AGNN's, and queries with the vector for GATv2's."""
    inputs = values, queries, source_scalars, target_scalars, vector
    topology = plan_of(plan).topology
    if dropout > 0:
        topology.note_dropout()
    out, statistics = attend_shapes(*inputs, plan, seed, rows, heads)
    form = attention_of(inputs), heads, slope, dropout, seed
    topology.apply(form, present(inputs), [out, statistics])
    return out, statistics


def attend_shapes(values: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    rows, heads = others[6:8]
    statistics = values.new_empty(rows, 2 * heads, dtype=torch.float32)
    return values.new_empty(rows, values.size(1)), statistics


@Op
def attend_backward(
    gradient: Tensor,
    inputs: list[Tensor | None],
    out: Tensor,
    statistics: Tensor,
    plan: Tensor,
    seed: Tensor | None,
    heads: int,
    slope: float,
    dropout: float,
) -> list[Tensor]:
    """At the inputs that are there."""
    topology = plan_of(plan).topology
    if dropout > 0:
        topology.note_dropout(transposed=True)
    gradients = like_each(gradient, inputs)
    form = attention_of(inputs), heads, slope, dropout, seed
    topology.apply(form, present(inputs), [out, statistics], gradient, gradients)
    return gradients


def like_each(gradient: Tensor, inputs: list[Tensor | None], *_: object) -> list[Tensor]:
    return [*map(like_first, present(inputs))]


def in_places(gradients: list[Tensor], inputs: list[Tensor | None]) -> list[Tensor | None]:
    each = iter(gradients)
    return [None if tensor is None else next(each) for tensor in inputs]


def keep_for_attention(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.plan, seed, _, *ctx.form = inputs[5:]
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output, seed, *inputs[:5])


def attention_gradients(ctx: Any, gradient: Tensor | None, _: object) -> Gradients:
    if gradient is None:
        return (None,) * 11
    out, statistics, seed, *inputs = ctx.saved_tensors
    with torch.no_grad():
        found = attend_backward(gradient, inputs, out, statistics, ctx.plan, seed, *ctx.form)
    gradients = [last(one, gradient, out) for one in found]
    return (*in_places(gradients, inputs), *[None] * 6)


attend.shapes(attend_shapes)
attend_backward.shapes(like_each)
attend.gradient(attention_gradients, keep_for_attention)
