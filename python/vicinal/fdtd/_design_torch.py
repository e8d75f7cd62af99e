"""A design's rule for PyTorch's autograd. Only imported once torch is."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from vicinal._arrays import like, to_numpy


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, design: Any, epsilon: torch.Tensor) -> tuple[Any, ...]:
        outputs, ctx.pull_back = design.vjp(to_numpy(epsilon, "epsilon").copy())
        ctx.names, ctx.form = list(outputs), (epsilon.device, epsilon.dtype)
        return tuple(like(epsilon, values) for values in outputs.values())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        # PyTorch's gradients of complex values are the conjugates of the cotangents.
        cotangents = (gradient.numpy(force=True).conj() for gradient in gradients)
        gradient = ctx.pull_back(dict(zip(ctx.names, cotangents, strict=True)))
        return None, torch.from_numpy(gradient).to(*ctx.form)


def through_torch(design: Any, epsilon: torch.Tensor) -> dict[str, Any]:
    outputs = _Adjoint.apply(design, epsilon)  # type: ignore[no-untyped-call]
    return dict(zip(design.shapes, outputs, strict=True))
