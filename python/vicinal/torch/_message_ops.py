"""The op that runs any message function, and its gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vicinal.torch._function import described, function_of
from vicinal.torch._library import Op, is_batched, is_traced
from vicinal.torch._plan import plan_of
from vicinal.torch._spelt_out import differentiable_gradients
from vicinal.torch._tape import one_step


@Op
def messages(
    like: Tensor,
    plan: Tensor,
    read: list[Tensor],
    seed: Tensor | None,
    text: str,
    sizes: list[int],
    is_backward: bool,
) -> list[Tensor]:
    """Of matrices: see Function. `like` is on the device."""
    function = function_of(text, like.device)
    written = function.written(is_backward, like, sizes)
    plan_of(plan).topology.apply(function, is_backward, read, written, seed)
    return written


@messages.shapes
def _(like: Tensor, *others: Any) -> list[Tensor]:
    text, sizes, is_backward = others[3:]
    return described(text).written(is_backward, like, sizes)


def keep(ctx: Any, arguments: tuple[Any, ...], results: Sequence[Tensor]) -> None:
    _, ctx.plan, inputs, seed, ctx.text, ctx.sizes, _ = arguments
    function, both = described(ctx.text), [*inputs, *results]
    ctx.save_for_backward(seed, *[both[place] for place in function.kept])
    ctx.inputs, ctx.forms = len(inputs), [(it.shape, it.dtype) for it in results]
    ctx.mark_non_differentiable(*[it for i, it in enumerate(results) if i not in function.seeded])
    ctx.set_materialize_grads(False)


def gradients_of(ctx: Any, at_results: Sequence[Tensor | None]) -> list[Tensor | None]:
    function, (seed, *kept) = described(ctx.text), ctx.saved_tensors
    found: list[Tensor | None] = [None] * ctx.inputs
    like = next((it for it in at_results if it is not None), None)
    if like is None or not function.reached:
        return found
    given = [
        like.new_zeros(shape, dtype=dtype) if at is None else at
        for at, (shape, dtype) in ((at_results[i], ctx.forms[i]) for i in function.seeded)
    ]
    if torch.is_grad_enabled() or is_batched(like):
        inputs = dict(zip(function.kept, kept, strict=True))
        each = differentiable_gradients(run, ctx.plan, ctx.text, seed, inputs, given)
    else:
        each = messages(like, ctx.plan, kept + given, seed, ctx.text, ctx.sizes, True)
    for place, gradient in zip(function.reached, each, strict=True):
        found[place] = gradient
    return found


class Messages(torch.autograd.Function):
    """What is registered below, without the dispatcher's cost."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *inputs: Tensor) -> tuple[Tensor, ...]:
        like, plan, seed, text, sizes = call
        arguments = like, plan, list(inputs), seed, text, sizes, False
        results = messages(*arguments)
        keep(ctx, arguments, results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *at_results: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *gradients_of(ctx, at_results)


recorded: Any = super(torch.autograd.Function, Messages).apply
messages.register_gradient(
    lambda ctx, at_results: (None, None, gradients_of(ctx, at_results), None, None, None, None),
    lambda ctx, inputs, output: keep(ctx, inputs, output),
)


@one_step
def run(
    plan: Any, text: str, sizes: list[Any], inputs: list[Tensor], seed: Tensor | None = None
) -> list[Tensor]:
    """The function's outputs, which the caller may write over. There is an input or a seed."""
    like = inputs[0] if inputs or seed is None else seed
    function = described(text)
    if torch.is_grad_enabled() and function.seeded and not is_traced(like):
        results = recorded((like, plan, seed, text, sizes), *inputs)
    else:
        results = messages(like, plan, inputs, seed, text, sizes, False)
    return [
        it.clone() if it.requires_grad and len(inputs) + i in function.kept else it
        for i, it in enumerate(results[: function.outputs])
    ]
