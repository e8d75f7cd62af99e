"""A structure together with what is done to its messages, and the tokens that stand for one."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import VicinalError
from vicinal.torch import _norm
from vicinal.torch._halo import Halo
from vicinal.torch._runtime import is_capturing
from vicinal.torch._structure import Structure

SIGNS = {"sum": 0, "mean": 0, "max": 1, "min": -1}


class Request(NamedTuple):
    """What a plan is made for, beside the edges and their weights."""

    sources: int
    targets: int
    flipped: bool
    loops: str  # keep, renew or add: see _norm.with_loop_weights
    reduce: str
    normalizes: bool
    fill: float
    exchanges: bool  # a share's halo, in place of being given its rows


class Token(np.ndarray[tuple[int], np.dtype[np.int64]]):
    """An op takes only tensors. A token's memory holds a plan's number, and keeps it alive."""

    plan: "Plan"


by_number: WeakValueDictionary[int, "Plan"] = WeakValueDictionary()
numbers = itertools.count()


def plan_of(token: Tensor) -> "Plan":
    if (plan := by_number.get(int(token))) is None:
        raise VicinalError("the plan of this op is gone; keep its graph until the backward pass")
    return plan


class Part:
    """A structure with a constant factor on each edge, or with none."""

    def __init__(self, structure: Structure, factors: Tensor | None) -> None:
        self.structure = structure
        self._factors = factors
        self._ordered: dict[bool, Tensor] = {}

    def weights(self, transposed: bool = False) -> Tensor | None:
        if transposed in self._ordered or self._factors is None:
            return self._ordered.get(transposed)
        ordered = self.structure.to_entries(self._factors, transposed)
        if not is_capturing(ordered.device):  # or it would be filled only by a replay
            self._ordered[transposed] = ordered
            self._factors = None if len(self._ordered) == 2 else self._factors
        return ordered

    def __del__(self) -> None:
        self.structure.settle()


class Plan:
    """`structures` is one, or under `exchanges` the remote edges and then the local ones."""

    def __init__(
        self,
        request: Request,
        structures: Sequence[Structure],
        ends: Tensor,
        weights: Tensor | None,
        halo: Halo | None,
    ) -> None:
        self._halo = halo if request.exchanges else None
        self.sign = SIGNS[request.reduce]
        self._number = next(numbers)
        by_number[self._number] = self

        def split(values: Tensor | None) -> Sequence[Tensor | None]:
            counts = [structure.edges for structure in structures]
            return [None] * len(counts) if values is None else values.split(counts)

        def degrees(values: Tensor | None) -> Tensor:
            first, *rest = map(Structure.degrees, structures, split(values))
            return sum(rest, first)

        factors = None
        if weights is not None:
            own = weights.to(torch.float32, copy=True)
            factors = _norm.with_loop_weights(
                ends, own, request.targets, request.loops, request.fill
            )
        if request.normalizes:
            roots = _norm.inverse_roots(degrees(factors), factors is not None)
            extend = halo.extend if halo else lambda rows: rows
            factors = _norm.normalized(ends, factors, roots, request.loops, extend)
        self.scale = degrees(None).clamp_(min=1).reciprocal_() if request.reduce == "mean" else None
        self._parts = list(map(Part, structures, split(factors)))
        self.local = self._parts[-1]

    def token(self) -> Tensor:
        token = Token((1,), np.int64)
        token[0], token.plan = self._number, self
        return torch.from_numpy(token)

    def scaled(self, rows: Tensor) -> Tensor:
        """The targets' rows, each times its share of a mean."""
        if self.scale is None:
            return rows
        return torch.mul(rows, self.scale.unsqueeze(1), out=rows.new_empty(rows.shape))

    def sum(self, x: Tensor, weights: Tensor | None, bias: Tensor | None) -> Tensor:
        """Weights that come with a call take the place of the plan's."""
        local, scale = self.local, self.scale
        ordered = local.weights() if weights is None else local.structure.to_entries(weights)
        if self._halo is None:
            return local.structure.gather(x, weights=ordered, scale=scale, bias=bias)
        remote, transfer = self._parts[0], self._halo.fetch(x)
        near = local.structure.gather(x, weights=ordered, scale=scale)
        return remote.structure.gather(
            transfer.wait(), weights=remote.weights(), scale=scale, onto=near, bias=bias
        )

    def sum_transposed(self, x: Tensor, weights: Tensor | None) -> Tensor:
        local, x = self.local, self.scaled(x)
        ordered = (
            local.weights(True) if weights is None else local.structure.to_entries(weights, True)
        )
        if self._halo is None:
            return local.structure.gather(x, True, weights=ordered)
        remote = self._parts[0]
        far = remote.structure.gather(x, True, weights=remote.weights(True))
        transfer = self._halo.send_back(far)
        return self._halo.add_returned(transfer, local.structure.gather(x, True, weights=ordered))
