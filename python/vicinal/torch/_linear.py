"""Linear maps that start as PyG's do, from the same random numbers."""

import math

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from vicinal.torch import _tall


def fill_glorot(weight: Tensor) -> None:
    bound = math.sqrt(6 / (weight.size(-2) + weight.size(-1)))
    torch.nn.init.uniform_(weight, -bound, bound)


class Linear(torch.nn.Linear):
    @property
    def in_channels(self) -> int:
        return -1 if is_lazy(self.weight) else self.weight.size(1)

    @property
    def out_channels(self) -> int:
        return self.out_features

    def forward(self, input: Tensor) -> Tensor:
        return _tall.linear(input, self.weight, self.bias)

    def reset_parameters(self) -> None:
        if self.in_channels <= 0:
            return
        bound = 1 / math.sqrt(self.in_channels)
        self.fill_weight(bound)
        if self.bias is not None:
            torch.nn.init.uniform_(self.bias, -bound, bound)

    def fill_weight(self, bound: float) -> None:
        torch.nn.init.uniform_(self.weight, -bound, bound)


class GlorotLinear(Linear):
    def fill_weight(self, bound: float) -> None:
        fill_glorot(self.weight)


class LazyLinear(Linear, torch.nn.LazyLinear):
    cls_to_become = Linear


class LazyGlorotLinear(GlorotLinear, torch.nn.LazyLinear):
    cls_to_become = GlorotLinear


def linear(inputs: int, outputs: int, bias: bool, glorot: bool = False) -> Linear:
    """With -1 inputs, the first call decides how many."""
    if inputs > 0:
        return (GlorotLinear if glorot else Linear)(inputs, outputs, bias)
    return (LazyGlorotLinear if glorot else LazyLinear)(outputs, bias)


def is_plain(lin: torch.nn.Module) -> bool:
    """Whether its weight says all that a call would do: it is not lazy, pruned, hooked or swapped
    for another module."""
    return (type(lin) is Linear or type(lin) is GlorotLinear) and not (
        lin._forward_pre_hooks
        or lin._forward_hooks
        or lin._backward_pre_hooks
        or lin._backward_hooks
        or "forward" in lin.__dict__
        or torch.nn.modules.module._has_any_global_hook()
    )


def add_mapped(rows: Tensor, lin: Linear, x: Tensor) -> Tensor:
    """rows + lin(x), in one kernel where it can be."""
    if is_plain(lin) and lin.bias is None and x.dim() == 2:
        return _tall.add_linear(rows, x, lin.weight)
    return torch.add(rows, lin(x))
