"""Repeats a layer's last call without its Python, which on a small graph outlasts its kernels.

That is only for layers made of torch's, PyG's and Vicinal's own modules, with no hooks. What those
do follows from their attributes and the forms of their inputs, and both are checked in each call.
"""

from collections.abc import Callable, Hashable
from itertools import chain
from operator import is_
from typing import Any

import torch
from torch import Tensor

from vicinal.graph import Graph
from vicinal.torch._library import PLAIN_TYPES
from vicinal.torch._tape import PLAIN, Mismatch, Tape, modes, taping

PACKAGES = "torch.", "torch_geometric.", "vicinal."
OWN_ATTRIBUTES = "_outcome", "inspector"
MOST_TAPES = 8


class Untrusted(Exception):
    pass


def is_ours(thing: Any) -> bool:
    return f"{getattr(thing, '__module__', None)}.".startswith(PACKAGES)


class State:
    """Every attribute of a layer and of the modules in it, by identity."""

    def __init__(self, layer: torch.nn.Module) -> None:
        self.tensors: list[Tensor] = []
        self._empty: list[Any] = []
        self._views: list[Any] = []  # that follow their containers
        for module in layer.modules():
            methods = [type(module), *(getattr(module, it, None) for it in ("forward", "message"))]
            if not all(it is None or is_ours(it) for it in methods):
                raise Untrusted
            self._views.append(vars(module).values())
            for name, value in vars(module).items():
                is_hooks = name.endswith("_hooks") and "state_dict" not in name
                if is_hooks and any(value.values() if name == "_step_hooks" else [value]):
                    raise Untrusted
                if name not in OWN_ATTRIBUTES:
                    self._add(value)
        self._values, self._forms = self._all(), self._forms_now()

    def _add(self, value: Any) -> None:
        if type(value) in PLAIN_TYPES:
            self.tensors.append(value)
        elif isinstance(value, (dict, list, tuple, set)):
            items = value.values() if isinstance(value, dict) else value
            (self._views if items else self._empty).append(items)
            for item in items:
                self._add(item)
        elif not isinstance(value, (*PLAIN, torch.nn.Module)) and not (
            callable(value) and is_ours(value)
        ):
            raise Untrusted

    def _all(self) -> list[Any]:
        return [*chain.from_iterable(self._views)]

    def _forms_now(self) -> list[Any]:
        return [(it.dtype, it.device, it.shape, it.requires_grad) for it in self.tensors]

    def holds(self) -> bool:
        now = self._all()
        is_same = len(now) == len(self._values) and all(map(is_, now, self._values))
        return is_same and not any(self._empty) and self._forms_now() == self._forms


def form_of(value: Any, tensors: list[Tensor]) -> Any:
    """All but the counts of rows. The tensors are added to the list, each once."""
    kind = type(value)
    if kind in PLAIN_TYPES:
        for place, other in enumerate(tensors):
            if other is value:
                return place
        tensors.append(value)
        if value.layout != torch.strided:
            raise Untrusted
        return value.dtype, value.device, value.dim(), value.requires_grad
    if kind is tuple or kind is list:
        return kind, *[form_of(it, tensors) for it in value]
    if kind is dict:
        return kind, *[(key, form_of(it, tensors)) for key, it in value.items()]
    if kind is Graph:
        return kind, value._key
    if not isinstance(value, PLAIN):
        raise Untrusted
    return kind, value


def is_ordinary_call() -> bool:
    """Checkpointing needs its two passes to do just the same, and a replay may give up midway."""
    return not (
        torch._C._len_torch_function_stack()
        or torch._C._len_torch_dispatch_stack()
        or not torch._C._is_fwd_grad_enabled()
        or torch._C._current_graph_task_id() != -1
        or torch._C._autograd._top_saved_tensors_default_hooks(False)
        or torch.nn.modules.module._has_any_global_hook()
    )


class Replay:
    def __init__(self, state: State) -> None:
        self.state, self.credit = state, 2
        self.function: Callable[..., Any] | None = None


class Replays:
    """Of one layer. A call is taped when one just like it has come before."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Replay] = {}
        self._tapes_left = MOST_TAPES

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Replays, ()

    def call(self, layer: torch.nn.Module, arguments: Any, run: Callable[[], Any]) -> Any:
        """`run` is the call itself."""
        tensors: list[Tensor] = []
        try:
            if (self._tapes_left <= 0 and not self._known) or not is_ordinary_call():
                raise Untrusted
            form = form_of(arguments, tensors)
            if not tensors:
                raise Untrusted
            key = form, layer.training, modes(tensors[0].device.type), torch.get_default_dtype()
            known = self._known.get(key)
            is_new = known is None or not known.state.holds()
            if known is None or is_new:
                self._known.pop(key, None)
                self._tapes_left -= len(self._known) >= MOST_TAPES or known is not None
                known = self._fresh(key, layer)
        except Untrusted:
            known, is_new = None, True
        if known is None or is_new:
            return run()
        if known.function is None:
            return self._taped(key, known, tensors, run)
        try:
            result = known.function(*tensors)
            known.credit = min(known.credit + 1, 8)
            return result
        except Mismatch:
            known.credit -= 1
            if known.credit <= 0:
                del self._known[key]
        return run()

    def _fresh(self, key: Hashable, layer: torch.nn.Module) -> Replay:
        if len(self._known) >= MOST_TAPES:
            self._known.clear()
        if self._tapes_left <= 0:
            raise Untrusted
        try:
            return self._known.setdefault(key, Replay(State(layer)))
        except Untrusted:
            self._tapes_left -= 1
            raise

    def _taped(
        self, key: Hashable, known: Replay, tensors: list[Tensor], run: Callable[[], Any]
    ) -> Any:
        self._tapes_left -= 1
        tape = taping.tape = Tape(tensors, known.state.tensors)
        try:
            with tape:
                result = run()
        finally:
            taping.tape = None
        known.function = tape.finished(result) if known.state.holds() else None
        if known.function is None:
            del self._known[key]
        return result
