"""Where a layer's tensors become lazy, and real again.

Under torch.compile, Dynamo traces the layer as it is written, guards and all. The functions here
that are allowed in its graph give it plain tensors, and give lazy ones when that graph is run.
"""

from collections.abc import Sequence
from traceback import walk_stack
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.utils import get_current_node
from torch.utils._pytree import tree_map_only

from vicinal.torch._lazy import graph_ops  # noqa: F401  (it registers its handlers)
from vicinal.torch._lazy.node import ENDS, FLOATS, Node
from vicinal.torch._lazy.scope import Outcome, Scope, running
from vicinal.torch._lazy.shape_ops import index_token
from vicinal.torch._lazy.tensor import NO_VALUES, Lazy, alive_in, is_lazy, make_real, values_of
from vicinal.torch._lazy.trace import ListTrace, Trace, is_same
from vicinal.torch._library import in_graph
from vicinal.torch._local_edges import LocalEdges
from vicinal.torch._runtime import why_plain_ops

INTEGERS = torch.int64, torch.int32


def scope_for(layer: str, is_strict: bool) -> Scope:
    return running.scope or Scope(layer, Outcome(is_strict))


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
    traces = running.scope.traces if running.scope else [it.owner for it in others if is_lazy(it)]
    for trace in traces:
        if (
            isinstance(trace, ListTrace)
            and trace.is_of(edge_index, flipped)
            and not trace.scope.is_off
        ):
            return index_token(trace, "both", edge_index.dtype)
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
    if (
        isinstance(tensor, Lazy)
        or not isinstance(edge_index, Lazy)
        or not is_lazy(edge_index)
        or tensor.dim() == 0
    ):
        return tensor
    is_plain = tensor.dtype in (*FLOATS, *INTEGERS, torch.bool) and 0 not in tensor.shape[1:]
    edges = edge_index.size(1)
    if not is_plain or tensor.device != edge_index.device or not is_same(tensor.size(0), edges):
        return tensor
    return Lazy.of(edge_index.owner, Node.given(tensor, "edges"), edges, True)


@in_graph
def real(tensor: Tensor) -> Tensor:
    found: Tensor = tensor.view_as(tensor) if get_current_node() is not None else values_of(tensor)
    return found


def settled(values: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return tree_map_only(Tensor, real, values)
    return values_of(values)


def propagated(module: Any, result: Any, named: dict[str, Any]) -> Any:
    """What `propagate` returns. Values that the layer or a hook has kept become real first, so that
    the gradient passes through them. Attention weights that no one has asked for do not."""
    scope = None if torch.compiler.is_dynamo_compiling() else running.scope
    if scope is not None and scope.tensors and torch.is_grad_enabled():
        hidden = [*named.values(), vars(module).get("_alpha")] if scope.hides_weights else []
        for lazy in alive_in(scope):
            form = lazy.node.form if is_lazy(lazy) else None
            is_made = form and form.rows == "edges" and form.op not in ("given", *NO_VALUES, *ENDS)
            if form and is_made and form.needs_grad and not any(lazy is it for it in hidden):
                make_real(lazy, False)
    return settled(result)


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


@in_graph
def real_copy(tensor: Tensor) -> Tensor:
    """The tensor itself stays lazy, so this costs nothing if the compiler finds it unused."""
    if type(tensor) is not Lazy or not is_lazy(tensor) or not tensor.node.arguments:
        return real(tensor)
    return tensor.owner.values([Node(tensor.node.form, *tensor.node.arguments)])[0]


def set_attribute(module: torch.nn.Module, name: str, value: Any) -> None:
    """Compiled code cannot look for lazy attributes afterwards."""
    is_data = isinstance(value, (Tensor, tuple)) and not isinstance(value, torch.nn.Parameter)
    if is_data and torch.compiler.is_dynamo_compiling():
        value = tree_map_only(Tensor, real_copy, value)
    torch.nn.Module.__setattr__(module, name, value)
