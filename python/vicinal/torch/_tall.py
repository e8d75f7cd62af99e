"""A layer's own dense ops, where torch's are slow on a matrix with a row for each node."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from vicinal.torch._library import PLAIN_TYPES, Op, is_batched, is_traced
from vicinal.torch._runtime import (
    Finish,
    lent,
    lent_finish,
    lent_rows,
    runtime_of,
    stream_of,
    why_plain_ops,
)
from vicinal.torch._tape import one_step, value_of

LEAST_ROWS = 2**15
PRODUCTS = Tensor.matmul, torch.matmul, torch.mm


def column_sums(rows: Tensor) -> Tensor:
    """On a GPU, torch takes five times as long over a few long sums."""
    if not is_tall(rows) or torch.is_grad_enabled():
        return rows.sum(0)
    sums = rows.new_empty(rows.size(1), dtype=torch.float32)
    runtime_of(rows.device).sum_columns(stream_of(rows.device), lent_rows(rows), lent(sums))
    return sums


def multiply(
    left: Tensor,
    right: Tensor,
    turns_left: bool,
    turns_right: bool,
    addend: Tensor | None,
    bias: Tensor | None,
    finish: Finish | None = None,
) -> Tensor:
    out = room_for_product(left, right, turns_left, turns_right)
    runtime_of(left.device).multiply(
        stream_of(left.device),
        lent_rows(left),
        lent_rows(right),
        turns_left,
        turns_right,
        lent_rows(addend),
        None if bias is None else lent(bias.float()),
        lent_finish(finish),
        lent(out),
    )
    return out


@Op
def tall_product(
    left: Tensor,
    right: Tensor,
    turns_left: bool,
    turns_right: bool,
    addend: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """left @ right + addend + bias, with either factor transposed first."""
    return multiply(left, right, turns_left, turns_right, addend, bias)


def room_for_product(left: Tensor, right: Tensor, *others: Any) -> Tensor:
    return left.new_empty(left.size(int(others[0])), right.size(int(not others[1])))


def keep_for_product(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    needs, ctx.turns = ctx.needs_input_grad, inputs[2:4]
    ctx.save_for_backward(inputs[0] if needs[1] else None, inputs[1] if needs[0] else None)


def product_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    def times(a: Tensor, b: Tensor, turns_a: bool, turns_b: bool) -> Tensor:
        if is_batched(gradient):
            return (a.t() if turns_a else a) @ (b.t() if turns_b else b)
        return tall_product(a, b, turns_a, turns_b, None, None)

    (left, right), (turns_left, turns_right) = ctx.saved_tensors, ctx.turns
    found: list[Tensor | None] = [None] * 6
    if right is not None and turns_left:
        found[0] = times(right, gradient, turns_right, True)
    elif right is not None:
        found[0] = times(gradient, right, False, not turns_right)
    if left is not None and turns_right:
        found[1] = times(gradient, left, True, turns_left)
    elif left is not None:
        found[1] = times(left, gradient, not turns_left, False)
    found[4] = gradient if ctx.needs_input_grad[4] else None
    found[5] = column_sums(gradient) if ctx.needs_input_grad[5] else None
    return tuple(found)


tall_product.shapes(room_for_product)
tall_product.gradient(product_gradients, keep_for_product)


class BiasGradient(torch.autograd.Function):
    """For a result to which the bias was added as a constant."""

    @staticmethod
    def forward(ctx: Any, result: Tensor, bias: Tensor) -> Tensor:
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, column_sums(gradient)


def is_matrix(rows: Any) -> bool:
    return not is_traced(rows) and rows.dim() == 2 and rows.layout == torch.strided


def shape_of(tensor: Tensor) -> list[int]:
    """Either way is right at any size, so a tape needs no check of what is chosen by it."""
    return [value_of(it) for it in tensor.shape]


def has_many_rows(rows: Tensor) -> bool:
    return rows.dim() == 2 and bool(value_of(rows.size(0)) >= LEAST_ROWS)


def is_tall(rows: Any) -> bool:
    return is_matrix(rows) and rows.dtype != torch.float64 and has_many_rows(rows)


def is_learnt_bias(bias: Any) -> bool:
    is_vector = type(bias) in PLAIN_TYPES and bias.dim() == 1 and bias.size(0) > 1
    return is_vector and bias.requires_grad and torch.is_grad_enabled()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def splits_floats(device: torch.device) -> bool:
    """Whether our float32 products run on tensor cores there."""
    return device.type == "cuda" and runtime_of(device).has_wgmma


def suits_widths(widths: list[int], aligned: int) -> bool:
    """Rows of an odd width are copied first, which only a wide product earns back."""
    return all(
        own > 0 and (own % aligned == 0 or other >= 128) for own, other in (widths, widths[::-1])
    )


def takes_product(rows: Any, weight: Any, bias: Any, addend: Any) -> bool:
    """Anything else is left to torch, with its broadcasts and its errors."""
    if type(rows) not in PLAIN_TYPES or not splits_floats(rows.device):
        return False
    if not has_many_rows(rows) or why_plain_ops():
        return False
    given = [it for it in (rows, weight, bias, addend) if it is not None]
    if not all(type(it) in PLAIN_TYPES and it.dtype == torch.float32 for it in given):
        return False
    (count, inputs), widths = shape_of(rows), shape_of(weight)
    return (
        all(it.layout == torch.strided and it.device == rows.device for it in given)
        and widths[1:] == [inputs]
        and suits_widths(widths, 4)
        and (bias is None or shape_of(bias) == widths[:1])
        and (addend is None or shape_of(addend) == [count, widths[0]])
        and not torch.is_autocast_enabled(rows.device.type)
    )


@one_step
def with_gradient(result: Tensor, bias: Tensor) -> Tensor:
    return BiasGradient.apply(result, bias)  # type: ignore[no-any-return,no-untyped-call]


def linear(rows: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
    if takes_product(rows, weight, bias, None):
        return tall_product(rows, weight, False, True, None, bias)
    if is_learnt_bias(bias) and is_tall(rows):
        return with_gradient(functional.linear(rows, weight, bias.detach()), bias)
    return functional.linear(rows, weight, bias)


def add_linear(addend: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    if takes_product(rows, weight, None, addend):
        return tall_product(rows, weight, False, True, addend, None)
    return torch.addmm(addend, rows, weight.t())


class TallOps(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        if function is functional.linear and not named:
            return linear(*arguments)
        if not named and len(arguments) == 2:
            rows, other = arguments
            if function is Tensor.add and is_learnt_bias(other) and is_tall(rows):
                return with_gradient(rows + other.detach(), other)
            is_product = function in PRODUCTS and is_matrix(other)
            if is_product and takes_product(rows, other.t(), None, None):
                return tall_product(rows, other, False, False, None, None)
        return function(*arguments, **(named or {}))


def tall_ops(inputs: Iterable[Tensor]) -> AbstractContextManager[Any]:
    """For a layer's call. The mode costs more than it saves on a small graph."""
    return TallOps() if any(map(is_tall, inputs)) else nullcontext()
