"""One call of a fused layer, and what is remembered of its last one."""

import threading
from dataclasses import dataclass, field
from typing import Any
from weakref import ref

import torch
from torch import Tensor

from vicinal.torch._lazy.node import NotFusedError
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


class Scope:
    """Under torch.compile it has no arguments, and nothing outlives it."""

    def __init__(self, layer: str, outcome: Outcome, arguments: list[Tensor]) -> None:
        self.layer, self.outcome = layer, outcome
        self.module: object = None
        self.is_off = self.is_closed = False
        self.tensors: list[ref[Any]] = []  # the lazy ones
        self.traces: list[Any] = []
        # A custom autograd Function turns this off while its forward runs.
        self.had_forward_mode = torch._C._is_fwd_grad_enabled()
        self._arguments = arguments
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}

    def not_fused(self, reason: str) -> None:
        if self.outcome.is_strict:
            raise NotFusedError(f"{self.layer} cannot be fused: {reason}")
        self.outcome.reason = self.outcome.reason or reason
        if taping.tape is not None:
            taping.tape.is_spoilt = True

    def private(self, tensor: Tensor) -> Tensor:
        """For the backward pass to read. PyG would keep the gathered rows, which leaves the caller
        free to write over its own, as in `x += layer(x, edge_index)`."""
        if not self._arguments or not torch.is_grad_enabled():
            return tensor
        address = tensor.untyped_storage().data_ptr()
        if all(it.untyped_storage().data_ptr() != address for it in self._arguments):
            return tensor
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = tensor, tensor.clone()
        return self._copies[id(tensor)][1]


class Running(threading.local):
    scope: Scope | None = None


running = Running()


@one_step
def note_saving(row_bytes: int, edges: int) -> None:
    if running.scope is not None and type(edges) is int:
        running.scope.outcome.saved_bytes += row_bytes * edges
