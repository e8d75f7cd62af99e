"""A fused layer's own dense ops, where torch's are slow on a matrix with a row for each node."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from vicinal.torch._library import PLAIN_TYPES, is_traced
from vicinal.torch._tape import one_step

LEAST_ROWS = 2**15
STRIPES = 256


def column_sums(rows: Tensor) -> Tensor:
    """A GPU takes five times as long over a few long sums as over many short ones."""
    if not is_tall(rows):
        return rows.sum(0)
    whole = rows.size(0) // STRIPES * STRIPES
    stripes = rows[:whole].reshape(-1, STRIPES * rows.size(1)).sum(0, dtype=torch.float32)
    return torch.cat([stripes.view(STRIPES, -1), rows[whole:]]).sum(0)


class BiasGradient(torch.autograd.Function):
    """For a result to which the bias was added as a constant."""

    @staticmethod
    def forward(ctx: Any, result: Tensor, bias: Tensor) -> Tensor:
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, column_sums(gradient)


def is_tall(rows: Any) -> bool:
    is_matrix = not is_traced(rows) and rows.dim() == 2 and rows.layout == torch.strided
    return is_matrix and rows.dtype != torch.float64 and rows.size(0) >= LEAST_ROWS


def is_learnt_bias(bias: Any) -> bool:
    is_vector = type(bias) in PLAIN_TYPES and bias.dim() == 1 and bias.size(0) > 1
    return is_vector and bias.requires_grad and torch.is_grad_enabled()


@one_step
def with_gradient(result: Tensor, bias: Tensor) -> Tensor:
    return BiasGradient.apply(result, bias)  # type: ignore[no-any-return,no-untyped-call]


def linear(rows: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
    if is_learnt_bias(bias) and is_tall(rows):
        return with_gradient(functional.linear(rows, weight, bias.detach()), bias)
    return functional.linear(rows, weight, bias)


class TallOps(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        if function is functional.linear and not named:
            return linear(*arguments)
        is_sum = function is Tensor.add and not named and len(arguments) == 2
        if is_sum and is_learnt_bias(arguments[1]) and is_tall(arguments[0]):
            return with_gradient(arguments[0] + arguments[1].detach(), arguments[1])
        return function(*arguments, **(named or {}))


def tall_ops(inputs: Iterable[Tensor]) -> AbstractContextManager[Any]:
    """For a layer's call. The mode costs more than it saves on a small graph."""
    return TallOps() if any(map(is_tall, inputs)) else nullcontext()
