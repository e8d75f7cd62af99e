"""One call of a fused layer, and what is remembered of its last one."""

import threading
from dataclasses import dataclass, field
from typing import Any, NoReturn
from weakref import ref

import torch
from torch import Tensor

from vicinal.torch._lazy.node import NotFusedError, StartOver, version_of
from vicinal.torch._lazy.replay import Replays
from vicinal.torch._planner import Keeper
from vicinal.torch._tape import one_step, taping


@dataclass
class Outcome:
    """Of a layer's last call."""

    is_strict: bool = False
    has_run: bool = False
    reason: str | None = None  # why its messages were stored
    lasting_reason: str | None = None  # why it is not tried again
    saved_bytes: int = 0
    keeper: Keeper = field(default_factory=Keeper, repr=False)
    replays: Replays = field(default_factory=Replays, repr=False)

    def __deepcopy__(self, _: object) -> "Outcome":
        """A parametrised module is copied without its `__getstate__`."""
        return Outcome(self.is_strict)


class Scope:
    """`exposed` are the tensors that the layer's code or its caller may write over, or None if any
    may be."""

    def __init__(self, layer: str, outcome: Outcome, exposed: list[Tensor] | None = None) -> None:
        self.layer, self.outcome = layer, outcome
        self.module: object = None
        self.is_off = self.has_stand_ins = self.hides_weights = False
        self.cause_to_start_over: str | None = None
        self.tensors: list[ref[Any]] = []  # the lazy ones
        self.traces: list[Any] = []
        self.lists: dict[int, tuple[object, Any]] = {}  # that sparse graphs became
        # A custom autograd Function turns this off while its forward runs.
        self.had_forward_mode = torch._C._is_fwd_grad_enabled()
        self._exposed = exposed
        self._copies: dict[int, tuple[Tensor, int, Tensor]] = {}

    @property
    def is_compiled(self) -> bool:
        return self.module is None

    def not_fused(self, reason: str) -> None:
        if self.outcome.is_strict:
            raise NotFusedError(f"{self.layer} cannot be fused: {reason}")
        self.outcome.reason = self.outcome.reason or reason
        if taping.tape is not None:
            taping.tape.is_spoilt = True

    def start_over(self, cause: str) -> NoReturn:
        """The cause is kept too, since TorchScript and a layer's own `except` lose the error."""
        self.cause_to_start_over = cause
        raise StartOver(cause)

    def private(self, tensor: Tensor) -> Tensor:
        """To be read later. PyG would have gathered its rows by now, which leaves others free to
        write over it, as in `x += layer(x, edge_index)`."""
        base = tensor if tensor._base is None else tensor._base
        if isinstance(base, torch.nn.Parameter) or not self._may_change(base):
            return tensor
        known = self._copies.get(id(tensor))
        if known is None or known[1] != version_of(tensor):
            known = self._copies[id(tensor)] = tensor, version_of(tensor), tensor.clone()
            self._copies[id(known[2])] = known[2], version_of(known[2]), known[2]
        return known[2]

    def _may_change(self, base: Tensor) -> bool:
        if self._exposed is None:
            return True
        return any(base is it or base is it._base for it in self._exposed)


class Running(threading.local):
    scope: Scope | None = None


running = Running()


@one_step
def note_saving(row_bytes: int, edges: int) -> None:
    if running.scope is not None and type(edges) is int:
        running.scope.outcome.saved_bytes += row_bytes * edges
