"""Repeats a layer's last call without its Python, which on a small graph outlasts its kernels.

That is only for layers made of torch's, PyG's and Vicinal's own modules, with no hooks. What those
do follows from their attributes and the forms of their inputs, and both are checked in each call.
"""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from vicinal.graph import Graph
from vicinal.torch._library import PLAIN_TYPES
from vicinal.torch._planner import reading_ahead
from vicinal.torch._tall import has_many_rows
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
            self._views += [] if module is layer else [vars(module).values()]
            for name, value in vars(module).items():
                is_hooks = name.endswith("_hooks") and "state_dict" not in name
                if is_hooks and any(value.values() if name == "_step_hooks" else [value]):
                    raise Untrusted
                if name not in OWN_ATTRIBUTES:
                    self._add(value)
        self._ids, self._forms = [*map(id, self._all(layer))], self._forms_now()
        # So that no id is used again. The outcome holds this, and would make a cycle.
        self._held = [it for it in self._all(layer) if it is not vars(layer)["_outcome"]]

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

    def _all(self, layer: torch.nn.Module) -> Iterable[Any]:
        return chain(vars(layer).values(), *self._views)

    def _forms_now(self) -> list[Any]:
        return [(it.dtype, it.device, it.shape, it.requires_grad) for it in self.tensors]

    def holds(self, layer: torch.nn.Module) -> bool:
        is_same = [*map(id, self._all(layer))] == self._ids
        return is_same and not any(self._empty) and self._forms_now() == self._forms


def form_of(value: Any, tensors: list[Tensor]) -> Any:
    """All but the exact counts of rows. The tensors are added to the list, each once."""
    kind = type(value)
    if kind in PLAIN_TYPES:
        for place, other in enumerate(tensors):
            if other is value:
                return place
        tensors.append(value)
        if value.layout != torch.strided:
            raise Untrusted
        return value.dtype, value.device, value.dim(), value.requires_grad, has_many_rows(value)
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
        self.edges: int | None = None  # their place among the tensors


class Replays:
    """Of one layer. A call is taped when one just like it has come before."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Replay] = {}
        # Tapes that are never used must not cost for ever. Each use earns a part of a try.
        self._tries_left: float = MOST_TAPES

    def call(self, layer: torch.nn.Module, arguments: Any, run: Callable[[], Any]) -> Any:
        """`run` is the call itself."""
        tensors: list[Tensor] = []
        try:
            key = self._key_of(layer, arguments, tensors)
        except Untrusted:
            return run()
        known = self._known.get(key)
        if known is None or not known.state.holds(layer):
            self._start_again(key, layer)
            return run()
        if known.function is None:
            return self._taped(layer, key, known, tensors, run)
        try:
            with reading_ahead(None if known.edges is None else tensors[known.edges]):
                result = known.function(*tensors)
        except Mismatch:
            known.credit -= 1
            if known.credit <= 0:
                self._known.pop(key, None)
        else:
            known.credit = min(known.credit + 1, MOST_TAPES)
            self._tries_left = min(self._tries_left + 0.1, MOST_TAPES)
            return result
        return run()

    def _key_of(self, layer: torch.nn.Module, arguments: Any, tensors: list[Tensor]) -> Hashable:
        if (self._tries_left < 1 and not self._known) or not is_ordinary_call():
            raise Untrusted
        form = form_of(arguments, tensors)
        if not tensors:
            raise Untrusted
        return form, layer.training, modes(tensors[0].device.type), torch.get_default_dtype()

    def _start_again(self, key: Hashable, layer: torch.nn.Module) -> None:
        self._known.pop(key, None)
        if len(self._known) >= MOST_TAPES:
            self._known.clear()
        if self._tries_left >= 1:
            self._tries_left -= 1
            with suppress(Untrusted):
                self._known[key] = Replay(State(layer))

    def _taped(
        self,
        layer: torch.nn.Module,
        key: Hashable,
        known: Replay,
        tensors: list[Tensor],
        run: Callable[[], Any],
    ) -> Any:
        self._known.pop(key, None)
        tape = taping.tape = Tape(tensors, known.state.tensors)
        try:
            with tape:
                result = run()
        finally:
            taping.tape = None
        known.function, known.edges = tape.finished(result), tape.edges
        if known.function is not None and known.state.holds(layer):
            self._known[key] = known
        return result
