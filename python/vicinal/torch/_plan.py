"""A structure together with what is done to its messages, and the tokens that stand for one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import VicinalError
from vicinal.torch import _norm
from vicinal.torch._halo import Halo
from vicinal.torch._runtime import is_capturing
from vicinal.torch._sparse import ends_of
from vicinal.torch._structure import Structure

SIGNS = {"sum": 0, "mean": 0, "max": 1, "min": -1}


class Request(NamedTuple):
    """What a plan is made for, beside the edges and their weights."""

    sources: int
    targets: int
    flipped: bool
    exchanges: bool  # a share's halo, in place of being given its rows
    weighing: _norm.Weighing

    def oriented(self, edges: Tensor) -> Tensor:
        """Sources above targets, as int32 or int64."""
        ends = ends_of(edges).flip(0) if self.flipped else ends_of(edges)
        return ends if ends.element_size() >= 4 else ends.int()


class Part:
    """A structure with a constant factor on each edge: given, or of degrees ("mean" or "gcn")."""

    def __init__(self, structure: Structure, factors: Tensor | str | None) -> None:
        self.structure = structure
        self._factors = factors
        self._ordered: dict[bool, Tensor] = {}

    def weights(self, transposed: bool = False) -> Tensor | None:
        if transposed in self._ordered or self._factors is None:
            return self._ordered.get(transposed)
        ordered = self.structure.to_entries(self._factors, transposed)
        if not is_capturing(self.structure.device):  # or it would be filled only by a replay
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
        edges: Tensor,
        weights: Tensor | None,
        halo: Halo | None,
    ) -> None:
        weighing = request.weighing
        self.is_of_share = halo is not None
        self._halo = halo if request.exchanges else None
        self.sign = SIGNS[weighing.reduce]
        kinds = ["gcn"] * weighing.normalizes + ["mean"] * (weighing.reduce == "mean")
        if weights is None and not kinds:
            self._parts = [Part(structure, None) for structure in structures]
        elif weights is None and halo is None and len(kinds) == 1:
            self._parts = [Part(structures[0], kinds[0])]
        else:
            self._parts = weighed(request, structures, edges, weights, halo)
        self.local = self._parts[-1]

    def token(self) -> Tensor:
        token = Token((1,), np.int64)
        token[0], token.plan, by_number[id(self)] = id(self), self, self
        return torch.from_numpy(token)

    def sum(
        self, x: Tensor, weights: Tensor | None, extra: Tensor | None, bias: Tensor | None
    ) -> Tensor:
        """Weights that come with a call take the place of the plan's. With `extra`, 1 + extra times
        each node's own row is added."""
        if self._halo is None:
            return self._local_sum(x, False, weights, extra, bias)
        remote, transfer = self._parts[0], self._halo.fetch(x)
        near = self._local_sum(x, False, weights, extra, bias)
        return remote.structure.gather(transfer.wait(), weights=remote.weights(), own=near)

    def sum_transposed(self, x: Tensor, weights: Tensor | None, extra: Tensor | None) -> Tensor:
        if self._halo is None:
            return self._local_sum(x, True, weights, extra, None)
        remote = self._parts[0]
        far = remote.structure.gather(x, True, weights=remote.weights(True))
        transfer = self._halo.send_back(far)
        return self._halo.add_returned(transfer, self._local_sum(x, True, weights, extra, None))

    def _local_sum(
        self,
        x: Tensor,
        back: bool,
        weights: Tensor | None,
        extra: Tensor | None,
        bias: Tensor | None,
    ) -> Tensor:
        structure = self.local.structure
        weights = (
            self.local.weights(back) if weights is None else structure.to_entries(weights, back)
        )
        own = None if extra is None else x
        return structure.gather(x, back, weights=weights, own=own, extra=extra, bias=bias)


@torch.no_grad()
def weighed(
    request: Request,
    structures: Sequence[Structure],
    edges: Tensor,
    weights: Tensor | None,
    halo: Halo | None,
) -> list[Part]:
    def split(values: Tensor | None) -> Sequence[Tensor | None]:
        counts = [structure.edges for structure in structures]
        return [None] * len(counts) if values is None else values.split(counts)

    def degrees(values: Tensor | None) -> Tensor:
        first, *rest = map(Structure.degrees, structures, split(values))
        return sum(rest, first)

    factors = _norm.factors_of(
        request.weighing,
        request.oriented(edges),
        None if weights is None else weights.to(torch.float32, copy=True),
        request.targets,
        degrees,
        _norm.inverse_roots,
        halo.extend if halo else lambda rows: rows,
    )
    return list(map(Part, structures, split(factors)))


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


def plan_of(handle: Tensor | Plan) -> Plan:
    if isinstance(handle, Plan):
        return handle
    if (plan := by_number.get(int(handle))) is None:
        raise VicinalError("the plan of this op is gone; keep its graph until the backward pass")
    return plan
