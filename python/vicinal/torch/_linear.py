"""Linear maps that start as PyG's do, from the same random numbers."""

import math

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy


def fill_glorot(weight: Tensor) -> None:
    bound = math.sqrt(6 / (weight.size(-2) + weight.size(-1)))
    torch.nn.init.uniform_(weight, -bound, bound)


class Linear(torch.nn.Linear):
    @property
    def is_lazy(self) -> bool:
        """It must be called as a module before its weight is used."""
        return isinstance(self, torch.nn.LazyLinear)

    def reset_parameters(self) -> None:
        if self.in_features <= 0 or is_lazy(self.weight):
            return
        bound = 1 / math.sqrt(self.in_features)
        self.fill_weight(bound)
        if self.bias is not None:
            torch.nn.init.uniform_(self.bias, -bound, bound)

    def onto(self, rows: Tensor, x: Tensor) -> Tensor:
        """rows + self(x), in one kernel where it has no bias."""
        if self.is_lazy or self.bias is not None or x.dim() != 2:
            return torch.add(rows, self(x))
        return torch.addmm(rows, x, self.weight.t())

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
