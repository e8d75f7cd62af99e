"""Sums and products that go on to a ReLU and its dropout, or to their gradient. `_inductor` puts
them into graphs that already hold their backward pass, so they need none."""

from torch import Tensor

from vicinal.torch._library import Op
from vicinal.torch._plan import plan_of
from vicinal.torch._sum_ops import room_for_sum
from vicinal.torch._tall import multiply, room_for_product


@Op
def finished_sum(
    x: Tensor,
    plan: Tensor,
    weights: Tensor | None,
    extra: Tensor | None,
    bias: Tensor | None,
    rows: int,
    back: bool,
    rate: float,
    seed_or_output: Tensor,
) -> Tensor:
    return plan_of(plan).sum(x, back, weights, extra, bias, (rate, seed_or_output))


@Op
def finished_product(
    left: Tensor,
    right: Tensor,
    turns_left: bool,
    turns_right: bool,
    addend: Tensor | None,
    bias: Tensor | None,
    rate: float,
    seed_or_output: Tensor,
) -> Tensor:
    return multiply(left, right, turns_left, turns_right, addend, bias, (rate, seed_or_output))


finished_sum.shapes(room_for_sum)
finished_product.shapes(room_for_product)
