"""Wraps a layer's methods, so that its messages are lazy inside them and real outside."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

import torch
from torch import Tensor

from vicinal.errors import InputError, VicinalError
from vicinal.torch._lazy.node import StartOver, version_of
from vicinal.torch._lazy.replay import is_ours
from vicinal.torch._lazy.scope import Outcome, Scope, note_saving, running
from vicinal.torch._lazy.tensor import make_all_real, values_of
from vicinal.torch._lazy.tokens import INTEGERS, settled
from vicinal.torch._library import PLAIN_TYPES, never_compiled
from vicinal.torch._planner import keeping
from vicinal.torch._runtime import why_plain_ops
from vicinal.torch._tall import tall_ops
from vicinal.torch._tape import taping

Method = TypeVar("Method", bound=Callable[..., Any])

# What a layer's code may raise only because a tensor was lazy.
DOUBTFUL = (
    StartOver,
    RuntimeError,
    TypeError,
    ValueError,
    LookupError,
    AttributeError,
    AssertionError,
)
CERTAIN = InputError, VicinalError, torch.OutOfMemoryError, torch.AcceleratorError
SHOWS_WEIGHTS = "return_attention_weights"


def outcome_of(module: Any) -> Outcome:
    outcome: Outcome = module.__dict__.setdefault("_outcome", Outcome())
    return outcome


def stored_state(state: dict[str, Any]) -> dict[str, Any]:
    """For a pickle, which should name none of the classes here."""
    return {**state, "_outcome": state["_outcome"].is_strict}


def restored_state(state: dict[str, Any]) -> dict[str, Any]:
    return {**state, "_outcome": Outcome(state.get("_outcome", False))}


def tensors_in(values: list[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if type(value) in PLAIN_TYPES:
            found.append(value)
        elif isinstance(value, (tuple, list, dict)):
            found += tensors_in([*(value.values() if isinstance(value, dict) else value)])
    return found


def is_graph(tensor: Tensor) -> bool:
    is_list = tensor.dim() == 2 and tensor.dtype in INTEGERS and tensor.size(0) == 2
    return is_list or tensor.layout != torch.strided


class Before:
    """What a first try at a call may have changed, to be put back for the second."""

    def __init__(self, module: torch.nn.Module, tensors: list[Tensor]) -> None:
        self._module = module
        self._numbers = {name: it for name, it in vars(module).items() if type(it) in (int, float)}
        with torch._C.DisableTorchFunction():
            self._versions = [(it, version_of(it)) for it in tensors]
            buffers = (
                [it for it in module.buffers() if type(it) is Tensor] if module.training else []
            )
            self._buffers = [(it, it.detach().clone()) for it in buffers if it.numel() <= 2**16]

    def restored(self) -> bool:
        vars(self._module).update(self._numbers)
        for buffer, values in self._buffers:
            buffer.detach().copy_(values)
        return all(version_of(it) == version for it, version in self._versions)


class Entry:
    """One call of a layer from outside."""

    def __init__(self, module: Any, method: Callable[..., Any], arguments: Any, named: Any) -> None:
        self._module, self._method, self._given = module, method, (arguments, named)
        self._tensors, self._outcome = tensors_in([*arguments, *named.values()]), outcome_of(module)
        self._before: Before | None = None
        self._scope = self._new_scope(why_plain_ops())

    def result(self) -> Any:
        if self._outcome.lasting_reason is not None:
            self._scope.not_fused(self._outcome.lasting_reason)
            self._scope.is_off = True
        try:
            return self._in_scope()
        except DOUBTFUL as error:
            was_lazy = self._before is not None and self._scope.tensors
            if isinstance(error, CERTAIN) or not was_lazy:
                raise
            cause = str(error).splitlines()[0] if str(error) else type(error).__name__
            cause = self._scope.cause_to_start_over or cause
        if self._before is not None and not self._before.restored():
            self._outcome.lasting_reason = cause
            raise VicinalError(
                f"{self._scope.layer} cannot be fused ({cause}), and has already written into an "
                "argument; later calls will run as PyG runs them"
            )
        self._scope = self._new_scope(cause)
        result = self._in_scope()  # which raises if the fault was the layer's own
        self._outcome.lasting_reason = cause
        self._scope.not_fused(cause)
        return result

    def _new_scope(self, why_off: str | None) -> Scope:
        outcome = self._outcome
        is_known = is_ours(self._method) and is_ours(type(self._module))
        scope = Scope(type(self._module).__name__, outcome, self._tensors if is_known else None)
        scope.module, scope.is_off = self._module, why_off is not None
        outcome.has_run, outcome.reason, outcome.saved_bytes = True, why_off, 0
        return scope

    def _in_scope(self) -> Any:
        scope, is_forward = self._scope, self._method.__name__ == "forward"
        before = running.scope, keeping.keeper, keeping.given
        running.scope, keeping.keeper = scope, self._outcome.keeper
        keeping.given = tuple(filter(is_graph, self._tensors)) if is_forward else ()
        if taping.tape is not None:  # of a layer that this one is part of
            taping.tape.is_spoilt = True
        try:
            if scope.is_off or not is_forward:
                return self._run()
            return self._outcome.replays.call(self._module, self._given, self._run)
        finally:
            running.scope, keeping.keeper, keeping.given = before
            scope.traces.clear()

    def _run(self) -> Any:
        scope, (arguments, named) = self._scope, self._given
        self._before = None if scope.is_off else Before(self._module, self._tensors)
        names = parameters_of(self._method)
        if SHOWS_WEIGHTS in names:
            scope.hides_weights = not (dict(zip(names, arguments, strict=False)) | named).get(
                SHOWS_WEIGHTS
            )
        with tall_ops(() if scope.is_off else self._tensors):
            result = self._method(self._module, *arguments, **named)
        result = values_of(result)
        if scope.cause_to_start_over is not None:
            raise StartOver(scope.cause_to_start_over)
        make_all_real(scope)
        for trace in scope.traces:
            note_saving(trace.saved_row_bytes, trace.counts["edges"])
        return result


@cache
def parameters_of(method: Callable[..., Any]) -> list[str]:
    return [*inspect.signature(method).parameters][1:]


@never_compiled
def eagerly(module: Any, method: Callable[..., Any], arguments: Any, named: Any) -> Any:
    if running.scope is not None and running.scope.module is module:
        return method(module, *arguments, **named)
    return Entry(module, method, arguments, named).result()


def scoped(method: Method, is_outermost: bool = True) -> Method:
    """Lazy tensors that the method returns or keeps become real, unless it was called by another
    such method of the layer."""

    def wrapper(self: Any, *arguments: Any, **named: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            return eagerly(self, method, arguments, named)
        if not is_outermost:
            return method(self, *arguments, **named)
        # Dynamo cannot resume within a `try`, so after a graph break the whole call runs eagerly.
        try:
            return settled(method(self, *arguments, **named))
        finally:
            pass

    # Dynamo counts recompilations by code object.
    wrapper.__code__ = wrapper.__code__.replace(co_name=method.__name__)
    return wraps(method)(wrapper)  # type: ignore[return-value]
