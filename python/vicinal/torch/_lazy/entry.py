"""Wraps a layer's methods, so that its messages are lazy inside them and real outside.

Under torch.compile, Dynamo traces the layer as it is written, guards and all. The functions here
that are allowed in its graph give it plain tensors, and give lazy ones when that graph is run.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from traceback import walk_stack
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._dynamo.utils import get_current_node
from torch.utils._pytree import tree_map_only

from vicinal.torch._lazy.node import FLOATS, Node, NotFusedError, StartOver
from vicinal.torch._lazy.ops import index_token
from vicinal.torch._lazy.scope import Outcome, Scope, note_saving, running
from vicinal.torch._lazy.tensor import Lazy, computed, made_real
from vicinal.torch._lazy.trace import ListTrace, Trace, is_same
from vicinal.torch._library import PLAIN_TYPES, in_graph, never_compiled
from vicinal.torch._local_edges import LocalEdges
from vicinal.torch._planner import keeping
from vicinal.torch._runtime import why_plain_ops
from vicinal.torch._tape import taping

Method = TypeVar("Method", bound=Callable[..., Any])

INTEGERS = torch.int64, torch.int32


def outcome_of(module: Any) -> Outcome:
    outcome: Outcome = module.__dict__.setdefault("_outcome", Outcome())
    return outcome


def stored_state(state: dict[str, Any]) -> dict[str, Any]:
    """For a pickle, which should name none of the classes here."""
    return {**state, "_outcome": state["_outcome"].is_strict}


def restored_state(state: dict[str, Any]) -> dict[str, Any]:
    return {**state, "_outcome": Outcome(state.get("_outcome", False))}


def scope_for(layer: str, is_strict: bool) -> Scope:
    return running.scope or Scope(layer, Outcome(is_strict), [])


def would_escape() -> bool:
    """Whether what follows from the node that is running leaves its FX graph while it is lazy, as
    when a message is appended to a list. The compiler could not take that."""
    frames = (frame.f_locals for frame, _ in walk_stack(None) if frame.f_code.co_name == "run_node")
    waiting = [it for it in next(frames, {}).values() if isinstance(it, torch.fx.Node)][:1]
    seen = set(waiting)
    while waiting:
        node = waiting.pop()
        if node.op == "output" or isinstance(node.target, torch._ops.HigherOrderOperator):
            return True
        is_size = not isinstance(node.meta.get("example_value"), (Tensor, tuple, list))
        if node.target not in (real, real_copy) and not is_size:
            waiting += [it for it in node.users if it not in seen]
            seen.update(node.users)
    return False


@in_graph
def watched(edge_index: Tensor, flipped: bool, layer: str, is_strict: bool, *others: Any) -> Tensor:
    """What stands for an edge_index. Lazy values among the others say which trace it has."""
    if get_current_node() is not None:
        return edge_index.view_as(edge_index)
    if isinstance(edge_index, Lazy):
        return edge_index
    for other in others:
        trace = other.owner if isinstance(other, Lazy) else None
        is_its = isinstance(trace, ListTrace) and not trace.scope.is_closed
        if is_its and trace.edge_index is edge_index and trace.flipped == flipped:  # type: ignore[union-attr]
            return index_token(other.owner, "both", edge_index.dtype)
    if running.scope is None and would_escape():
        scope_for(layer, is_strict).not_fused("compiled code keeps its messages, or hands them on")
        return edge_index
    is_local = isinstance(edge_index, LocalEdges)
    if not is_local and (is_same(edge_index.size(1), 0) or is_same(edge_index.size(1), 1)):
        return edge_index
    trace = ListTrace(scope_for(layer, is_strict), edge_index, flipped)
    return index_token(trace, "both", edge_index.dtype)


@in_graph
def planned(
    plan: Any,
    like: Tensor,
    sources: int,
    targets: int,
    edges: int,
    flipped: bool,
    is_distributed: bool,
) -> Tensor:
    """What stands for a graph whose plan is at hand, and whose edges no one will look at."""
    if get_current_node() is not None:
        return like.new_empty(2, edges, dtype=torch.int64)
    counts = {"sources": sources, "targets": targets, "edges": edges}
    trace = Trace(scope_for("a layer", False), like.detach(), counts, plan, is_distributed)
    trace.flipped = flipped
    return index_token(trace, "both", torch.int64)


@in_graph
def on_edges(tensor: Tensor, edge_index: Tensor) -> Tensor:
    """Lazy, if it may have a row for each edge; or a linear map of it would be stored."""
    if get_current_node() is not None:
        return tensor.view_as(tensor)
    if isinstance(tensor, Lazy) or not isinstance(edge_index, Lazy) or tensor.dim() == 0:
        return tensor
    is_plain = tensor.dtype in (*FLOATS, *INTEGERS, torch.bool) and 0 not in tensor.shape[1:]
    edges = edge_index.size(1)
    if not is_plain or tensor.device != edge_index.device or not is_same(tensor.size(0), edges):
        return tensor
    lazy = Lazy.of(edge_index.owner, Node.given(tensor, "edges"), edges)
    lazy.views.append(None)
    return lazy


@in_graph
def real(tensor: Tensor) -> Tensor:
    found: Tensor = tensor.view_as(tensor) if get_current_node() is not None else made_real(tensor)
    return found


def settled(values: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return tree_map_only(Tensor, real, values)
    return made_real(values)


def is_on(module: Any) -> bool:
    """Whether the layer's messages are to be lazy in this call."""
    if torch.compiler.is_dynamo_compiling():
        return module._outcome.lasting_reason is None and why_plain_ops() is None
    return running.scope is not None and not running.scope.is_off


def lazy_arguments(
    module: Any, edge_index: Any, names: Sequence[str], named: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """For `propagate` or `edge_updater`. The names are those that the layer's steps take."""
    is_list = isinstance(edge_index, Tensor) and edge_index.layout == torch.strided
    if not is_list or edge_index.dtype not in INTEGERS or edge_index.dim() != 2:
        return edge_index, named
    if (
        not is_on(module)
        or edge_index.size(0) != 2
        or edge_index.device.type not in ("cpu", "cuda")
    ):
        return edge_index, named
    tensors = {
        name: it
        for name, it in named.items()
        if isinstance(it, Tensor) and it.layout == torch.strided
    }
    flipped, layer = module.flow == "target_to_source", type(module).__name__
    token = watched(edge_index, flipped, layer, module._outcome.is_strict, *tensors.values())
    whole = [
        it for it in tensors if it in names and it + "_i" not in names and it + "_j" not in names
    ]
    return token, named | {name: on_edges(tensors[name], token) for name in whole}


def close(scope: Scope, module: Any, result: Any) -> Any:
    """What the layer returns or keeps becomes real."""
    result = made_real(result)
    alive = [it for weak in scope.tensors if (it := weak()) is not None]
    computed(alive)
    for name, value in module.__dict__.items() if alive else ():
        if isinstance(value, Lazy):
            module.__dict__[name] = value.tensor()
    for trace in scope.traces:
        note_saving(trace.saved_row_bytes, trace.counts["edges"])
    return result


def in_scope(module: Any, method: Callable[..., Any], arguments: Any, named: Any) -> Any:
    outcome, tensors = outcome_of(module), tensors_in([*arguments, *named.values()])
    floats = [it for it in tensors if it.layout == torch.strided and it.is_floating_point()]
    scope = Scope(type(module).__name__, outcome, floats)
    scope.module, outcome.has_run, outcome.reason, outcome.saved_bytes = module, True, None, 0
    outcome.reason = why_plain_ops()
    if outcome.lasting_reason is not None:
        scope.not_fused(outcome.lasting_reason)
    scope.is_off = outcome.reason is not None
    before = running.scope, keeping.keeper, keeping.given
    running.scope, keeping.keeper = scope, outcome.keeper
    keeping.given = tuple(filter(is_graph, tensors)) if method.__name__ == "forward" else ()

    def run() -> Any:
        return close(scope, module, method(module, *arguments, **named))

    if taping.tape is not None:  # of a layer that this one is part of
        taping.tape.is_spoilt = True
    try:
        if scope.is_off or method.__name__ != "forward":
            return run()
        return outcome.replays.call(module, (arguments, named), run)
    finally:
        running.scope, keeping.keeper, keeping.given = before
        scope.is_closed, scope.module = True, None
        scope.traces.clear()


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


@never_compiled
def eagerly(module: Any, method: Callable[..., Any], arguments: Any, named: Any) -> Any:
    if running.scope is not None and running.scope.module is module:
        return method(module, *arguments, **named)
    try:
        return in_scope(module, method, arguments, named)
    except StartOver as cause:
        reason = str(cause)
    if outcome_of(module).is_strict:
        raise NotFusedError(f"{type(module).__name__} cannot be fused: {reason}")
    outcome_of(module).lasting_reason = reason
    return in_scope(module, method, arguments, named)


@in_graph
def real_copy(tensor: Tensor) -> Tensor:
    """The tensor itself stays lazy, so this costs nothing if the compiler finds it unused."""
    if not isinstance(tensor, Lazy) or tensor.node.value is not None:
        return real(tensor)
    twin = Node(tensor.node.form, *tensor.node.arguments)
    return Lazy.of(tensor.owner, twin, tensor.rows, tensor).tensor()


def set_attribute(module: torch.nn.Module, name: str, value: Any) -> None:
    """Compiled code cannot look for lazy attributes afterwards."""
    is_data = isinstance(value, (Tensor, tuple)) and not isinstance(value, torch.nn.Parameter)
    if is_data and torch.compiler.is_dynamo_compiling():
        value = tree_map_only(Tensor, real_copy, value)
    torch.nn.Module.__setattr__(module, name, value)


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
