"""Ops that choose among a node's in-edges: extremes, softmax and attention."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from vicinal.torch._library import Op
from vicinal.torch._plan import plan_of
from vicinal.torch._runtime import lent, lent_rows
from vicinal.torch._sum_ops import Gradients


@Op
def edge_extreme(x: Tensor, plan: Tensor, rows: int) -> Tensor:
    found = plan_of(plan)
    return found.local.structure.gather(x, sign=found.sign, weights=found.local.weights())


@edge_extreme.shapes
def _(x: Tensor, plan: Tensor, rows: int) -> Tensor:
    return x.new_empty(rows, x.size(1))


@Op
def edge_extreme_backward(gradient: Tensor, x: Tensor, out: Tensor, plan: Tensor) -> Tensor:
    part = plan_of(plan).local
    structure, of_x = part.structure, x.new_empty(x.shape)
    structure.side().extreme_gradient(
        structure.stream(),
        structure.side(True),
        [lent(part.weights()), lent(part.weights(True))],
        *map(lent_rows, (x, out, gradient, of_x)),
    )
    return of_x


@edge_extreme_backward.shapes
def _(gradient: Tensor, x: Tensor, out: Tensor, plan: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def keep_for_extreme(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)
    ctx.plan = inputs[1]


def extreme_gradients(ctx: Any, gradient: Tensor) -> Gradients:
    x, out = ctx.saved_tensors
    return edge_extreme_backward.overload(gradient, x, out, ctx.plan), None, None


edge_extreme.gradient(extreme_gradients, keep_for_extreme)


def over_in_edges(values: Tensor, gradient: Tensor | None, plan: Tensor) -> Tensor:
    structure = plan_of(plan).local.structure
    ordered = structure.to_entries(values)
    slopes = None if gradient is None else structure.to_entries(gradient)
    out = torch.empty_like(ordered)
    structure.side().softmax(structure.stream(), lent(ordered), lent(out), lent(slopes))
    return structure.to_edges(out)


@Op
def edge_softmax(scores: Tensor, plan: Tensor) -> Tensor:
    """Of float32 scores."""
    return over_in_edges(scores, None, plan)


@Op
def edge_softmax_backward(gradient: Tensor, out: Tensor, plan: Tensor) -> Tensor:
    return over_in_edges(out, gradient, plan)


def like_first(first: Tensor, *_: object) -> Tensor:
    return first.new_empty(first.shape)


def keep_for_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output)
    ctx.plan = inputs[1]


def softmax_gradients(ctx: Any, gradient: Tensor) -> Gradients:
    return edge_softmax_backward.overload(gradient, ctx.saved_tensors[0], ctx.plan), None


edge_softmax.shapes(like_first)
edge_softmax_backward.shapes(like_first)
edge_softmax.gradient(softmax_gradients, keep_for_softmax)

# Where each scoring's inputs stand among values, queries, two kinds of scalars, and the vector.
PLACES = {"additive": (0, 2, 3), "dot": (0, 1, 2, 3), "gatv2": (0, 1, 4)}


def operands(tensors: list[Tensor], scoring: str) -> list[Any]:
    given = dict(zip(PLACES[scoring], tensors, strict=True))
    return [lent_rows(given.get(place)) for place in range(5)]


@Op
def attend(
    inputs: list[Tensor],
    plan: Tensor,
    seed: Tensor | None,
    rows: int,
    scoring: str,
    heads: int,
    slope: float,
    dropout: float,
) -> tuple[Tensor, Tensor]:
    """The output, and the log-sum of each softmax. Nothing is stored for an edge."""
    structure = plan_of(plan).local.structure
    out, log_sums = attend_shapes(inputs, plan, seed, rows, scoring, heads)
    form = scoring, heads, slope, dropout, lent(seed)
    structure.side().attend(
        structure.stream(), form, operands(inputs, scoring), lent(out), lent(log_sums)
    )
    return out, log_sums


def attend_shapes(
    inputs: list[Tensor], plan: Tensor, seed: object, rows: int, scoring: str, heads: int, *_: float
) -> tuple[Tensor, Tensor]:
    values = inputs[0]
    return values.new_empty(rows, values.size(1)), values.new_empty(
        rows, heads, dtype=torch.float32
    )


@Op
def attend_backward(
    inputs: list[Tensor],
    gradient: Tensor,
    out: Tensor,
    log_sums: Tensor,
    plan: Tensor,
    seed: Tensor | None,
    scoring: str,
    heads: int,
    slope: float,
    dropout: float,
) -> list[Tensor]:
    structure = plan_of(plan).local.structure
    gradients = like_each(inputs)
    structure.side().attention_gradient(
        structure.stream(),
        structure.side(True),
        (scoring, heads, slope, dropout, lent(seed)),
        operands(inputs, scoring),
        lent_rows(out),
        lent_rows(log_sums),
        lent_rows(gradient),
        operands(gradients, scoring),
    )
    return gradients


def like_each(inputs: list[Tensor], *_: object) -> list[Tensor]:
    return [like_first(tensor) for tensor in inputs]


def keep_for_attention(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    tensors, ctx.plan, seed, _, *ctx.form = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output, seed, *tensors)


def attention_gradients(ctx: Any, gradient: Tensor, _: object) -> tuple[Any, ...]:
    out, log_sums, seed, *tensors = ctx.saved_tensors
    gradients = attend_backward.overload(
        tensors, gradient, out, log_sums, ctx.plan, seed, *ctx.form
    )
    return gradients, *[None] * 7


attend.shapes(attend_shapes)
attend_backward.shapes(like_each)
attend.gradient(attention_gradients, keep_for_attention)


def refuse_second_gradient(*_: object) -> NoReturn:
    raise NotImplementedError("max, min, edge_softmax and attention have no second gradient")


for backward in (edge_extreme_backward, edge_softmax_backward, attend_backward):
    backward.gradient(refuse_second_gradient, lambda ctx, inputs, output: None)
