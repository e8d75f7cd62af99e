"""Keeps PyTorch from taking a missing gradient for zero. Only imported once torch is."""

from typing import Any, NoReturn

import torch

from vicinal.errors import InputError


class NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fields: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        return fields.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise InputError("fdtdz has no gradient; detach its inputs, or use vicinal.fdtd.Design")
