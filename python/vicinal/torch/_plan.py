"""A topology together with what is done to its messages, and the tokens that stand for one."""

import sys
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import VicinalError
from vicinal.torch import _norm
from vicinal.torch._runtime import Finish, is_capturing
from vicinal.torch._sparse import ends_of
from vicinal.torch._topology import Topology


class Request(NamedTuple):
    """What a plan is made for, beside the edges and their weights."""

    sources: int
    targets: int
    flipped: bool
    weighing: _norm.Weighing


def oriented(edges: Tensor, flipped: bool) -> Tensor:
    """Sources above targets, as int32 or int64."""
    ends = ends_of(edges).flip(0) if flipped else ends_of(edges)
    return ends if ends.element_size() >= 4 else ends.int()


class Plan:
    """A topology with a constant factor on each edge: given, or of degrees ("mean" or "gcn")."""

    def __init__(
        self, request: Request, topology: Topology, edges: Tensor, weights: Tensor | None
    ) -> None:
        weighing = request.weighing
        self.topology = topology
        self._factors: Tensor | str | None = None
        self._ordered: dict[bool, Tensor] = {}
        self._degrees: Tensor | None = None
        self._scales: tuple[Tensor | None, Tensor] | None = None
        kinds = ["gcn"] * weighing.normalizes + ["mean"] * (weighing.reduce == "mean")
        if weights is None and topology.halo is None and len(kinds) == 1:
            self._factors = kinds[0]
            self._scales = scales_of(topology, kinds[0]) if topology.has_blocks else None
        elif weights is not None or kinds:
            self._factors = weighed(request, topology, edges, weights)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # As Python exits, the modules' names may be gone already.
        if not is_finalizing():
            self.topology.settle()

    def token(self) -> Tensor:
        token = Token((1,), np.int64)
        token[0], token.plan, by_number[id(self)] = id(self), self, self
        return torch.from_numpy(token)

    def weights(self, transposed: bool = False) -> Tensor | None:
        if transposed in self._ordered or self._factors is None:
            return self._ordered.get(transposed)
        ordered = self.topology.to_entries(self._factors, transposed)
        if not is_capturing(self.topology.device):  # or it would be filled only by a replay
            self._ordered[transposed] = ordered
            self._factors = None if len(self._ordered) == 2 else self._factors
        return ordered

    def in_degrees(self) -> Tensor:
        degrees = self.topology.degrees(None) if self._degrees is None else self._degrees
        self._degrees = self._degrees if is_capturing(self.topology.device) else degrees
        return degrees

    def sum(
        self,
        x: Tensor,
        back: bool,
        weights: Tensor | None,
        extra: Tensor | None,
        bias: Tensor | None,
        finish: Finish | None = None,
    ) -> Tensor:
        """Weights that come with a call take the place of the plan's. With `extra`, 1 + extra times
        each node's own row is added."""
        if weights is None and self._scales is not None:
            return self.topology.spmm(
                x, back, scales=self._scales, extra=extra, bias=bias, finish=finish
            )
        weights = self.weights(back) if weights is None else self.topology.to_entries(weights, back)
        return self.topology.spmm(x, back, weights=weights, extra=extra, bias=bias, finish=finish)


def scales_of(topology: Topology, kind: str) -> tuple[Tensor | None, Tensor]:
    """The same factors as one of the source times one of the target, which dense blocks need."""
    degrees = topology.degrees(None)
    if kind == "mean":
        return None, degrees.clamp(min=1).reciprocal()
    roots = _norm.inverse_roots(degrees)
    return roots, roots


@torch.no_grad()
def weighed(
    request: Request, topology: Topology, edges: Tensor, weights: Tensor | None
) -> Tensor | None:
    return _norm.factors_of(
        request.weighing,
        oriented(edges, request.flipped),
        None if weights is None else weights.to(torch.float32, copy=True),
        (request.sources, request.targets),
        topology.degrees,
        _norm.inverse_roots,
        topology.dots,
    )


class Guess:
    """The plan that some tensors had in their last call, while a GPU still hashes them. An op is
    queued with it before the host waits, so that the GPU has work, and again if it was wrong."""

    def __init__(self, plan: Plan, find: Callable[[], Plan]) -> None:
        self.plan = plan
        self._find: Callable[[], Plan] | None = find

    def checked(self) -> Plan:
        if self._find is not None:
            self.plan, self._find = self._find(), None
        return self.plan

    def token(self) -> Tensor:
        return self.checked().token()


class Token(np.ndarray[tuple[int], np.dtype[np.int64]]):
    """A registered op takes only tensors. A token's memory holds a plan's number, and keeps the
    plan alive."""

    plan: Plan


by_number: WeakValueDictionary[int, Plan] = WeakValueDictionary()


def plan_of(handle: Tensor | Plan | Guess) -> Plan:
    if isinstance(handle, Plan):
        return handle
    if isinstance(handle, Guess):
        return handle.checked()
    if (plan := by_number.get(int(handle))) is None:
        raise VicinalError("the plan of this op is gone; keep its graph until the backward pass")
    return plan
