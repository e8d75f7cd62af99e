"""What a torch function does to lazy tensors. Whatever cannot be recorded gets the real ones, so
the result is right in any case."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from vicinal.torch._lazy import build, rewrites, rules
from vicinal.torch._lazy.call import (
    Argument,
    Call,
    Unrecordable,
    autocast_type,
    call_of,
    frozen,
    name_of,
)
from vicinal.torch._lazy.node import Form, Node
from vicinal.torch._lazy.tensor import (
    NO_VALUES,
    Lazy,
    give_up,
    is_lazy,
    lazies_in,
    make_real,
    values_of,
)
from vicinal.torch._lazy.trace import is_same

Function = Callable[..., Any]

CHANGES_IN_PLACE = {"setitem", "iand", "ior", "ixor", "imod", "ifloordiv", "ipow", "itruediv"}
GATHERS = {"index_select", "getitem", "gather", "embedding", "take_along_dim"}
# What is put off on nodes, so that several reductions share a pass. Any other ends that wait.
ON_NODES = {*rules.ARITHMETIC, *rules.LOGIC, *build.RESHAPES}

# By a torch function's name. One returns NotImplemented for arguments that it does not take.
handlers: dict[str, Function] = {}


def handles(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The handler is given the name first. It takes the arguments that its signature does."""

    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        def if_it_fits(*arguments: Any, **named: Any) -> Any:
            try:
                return handler(*arguments, **named)
            except TypeError:
                try:
                    inspect.signature(handler).bind(*arguments, **named)
                except TypeError:
                    return NotImplemented
                raise

        handlers.update(dict.fromkeys(names, if_it_fits))
        return handler

    return register


def node_of(lazy: Lazy) -> Node:
    """As an argument in the grad mode at hand."""
    node = lazy.node
    if node.form.needs_grad and not torch.is_grad_enabled():
        return build.applied(lazy.device, Tensor.detach, node)
    return node if node.value is None or node.form.op == "given" else node.as_given()


def argument_of(tensor: Tensor, like: Lazy, has_rows: bool) -> Node:
    rows, scope = like.node.form.rows, like.owner.scope
    if isinstance(tensor, Lazy):
        form = tensor.node.form
        if form.op == "full" and has_rows:
            return Node(Form("number", rows, form.shape, form.dtype, False, form.detail))
        if has_rows and tensor.owner is like.owner and form.rows == rows and form.op != "index":
            return node_of(tensor)
        tensor = tensor.tensor()
    if tensor.device != like.device:  # a number on the host. A capture could not copy it.
        is_number = not tensor.requires_grad and not scope.is_compiled
        tensor = (
            torch.full_like(tensor, tensor.item(), device=like.device)
            if is_number
            else tensor.to(like.device)
        )
    return Node.given(tensor, rows) if has_rows else Node.given(scope.private(tensor), "one")


def call_with_rows(
    function: Function, template: tuple[Any, Any], tensors: list[Tensor], like: Lazy
) -> tuple[Call, list[bool]] | None:
    """Which tensors have a row for each of `like`'s shows by their sizes, unless that is chance."""
    sure = [isinstance(it, Lazy) and it.node.form.op not in ("given", "full") for it in tensors]
    likely = [
        is_sure
        or it is like
        or (
            it.dim() > 0
            and not isinstance(it, torch.nn.Parameter)
            and is_same(it.size(0), like.rows)
            and (isinstance(it, Lazy) or not is_same(like.rows, 1))
        )
        for it, is_sure in zip(tensors, sure, strict=True)
    ]
    wrapped = [isinstance(it, Lazy) and has for it, has in zip(tensors, likely, strict=True)]
    autocast = autocast_type(like.device)
    for guess in likely, wrapped, sure:
        arguments = [
            Argument(has, tuple(map(int, it.shape[has:])), it.dtype, it.device)
            for it, has in zip(tensors, guess, strict=True)
        ]
        call = any(guess) and call_of(function, template, tuple(arguments), like.device, autocast)
        if call:
            return call, guess
    return None


def recorded(function: Function, arguments: Any, named: dict[str, Any]) -> Any:
    tensors: list[Tensor] = []
    try:
        template = frozen((arguments, named), tensors)
    except Unrecordable:
        return NotImplemented
    lazies = [it for it in tensors if isinstance(it, Lazy)]
    values = [it for it in lazies if it.node.form.op not in NO_VALUES]
    made = [it for it in values if it.node.form.op != "given"]
    if not values or any(it.layout != torch.strided for it in tensors):
        return NotImplemented
    like = (made or values)[0]
    trace, rows = like.owner, like.node.form.rows
    if any(it.owner is not trace or it.node.form.rows != rows for it in made):
        return NotImplemented
    if rows != "edges" and name_of(function) not in ON_NODES:
        return NotImplemented
    if any(it.node.form.detail == "both" for it in lazies):
        return NotImplemented
    found = call_with_rows(function, template, tensors, like)
    if found is None:
        return NotImplemented
    call = found[0]
    nodes = [argument_of(it, like, has) for it, has in zip(tensors, found[1], strict=True)]
    results = []
    for place in range(len(call.results)):
        node = rewrites.rewritten(trace, call, place, nodes) or build.called(
            call, place, rows, nodes
        )
        if call.is_view and len(tensors) == 1:
            results.append(like.viewed(node, lambda it, place=place: call([it], place)))  # type: ignore[misc]
        else:
            results.append(Lazy.of(trace, node, like.rows))
    return results[0] if call.container is None else call.container(results)


def changed_by(name: str, arguments: Any, named: dict[str, Any]) -> Any:
    changes = name in CHANGES_IN_PLACE or name.endswith("_") or named.get("inplace")
    return named.get("out", arguments[0] if changes and arguments else None)


def on_real_tensors(function: Function, arguments: Any, named: dict[str, Any], name: str) -> Any:
    lazies, target = lazies_in((arguments, named)), changed_by(name, arguments, named)
    scope = lazies[0].owner.scope
    if name in ("register_hook", "retain_grad") and scope.tensors[-1]() is not lazies[0]:
        scope.start_over(f"it calls `{name}` on a message that may have been used")
    has_index = any(it.node.form.op == "index" for it in lazies)
    if any(it.node.form.rows == "edges" and it.node.reads_nodes for it in lazies):
        give_up(scope, f"{describe(function, name)} needs its messages at hand")
    elif is_lazy(target) and target.memory.is_callers:
        give_up(scope, "it writes in place into an argument")
    elif is_lazy(target):
        make_real(target, True)
    real_arguments, real_named = values_of((arguments, named))
    result = function(*real_arguments, **real_named)
    is_view = any(isinstance(it, Tensor) and it._is_view() for it in tree_leaves(result))
    first = arguments[0] if arguments else None
    if is_view and is_lazy(first) and not first.memory.is_callers:  # type: ignore[union-attr]
        make_real(first, True)  # type: ignore[arg-type]
        return function(*arguments, **named)
    if has_index and name in GATHERS and result.is_floating_point() and result.dim() > 1:
        is_wide = result.dtype == torch.float64
        scope.not_fused("its features are float64" if is_wide else "it gathers rows in its own way")
    return result


def describe(function: Function, name: str) -> str:
    if name in ("bool", "item", "float", "int", "index", "tolist", "numpy", "is_nonzero"):
        return "Python code that depends on the data"
    return f"`{function.__self__.__name__ if name == 'get' else name}`"  # type: ignore[attr-defined]


def dispatched(
    function: Function, arguments: Any, named: dict[str, Any], record: Function | None = None
) -> Any:
    """`record` takes the place of the handlers and of `recorded`."""
    name, first = name_of(function), arguments[0] if arguments else None
    if not isinstance(first, Lazy):
        first = next((it for it in arguments if isinstance(it, Lazy)), None)
        first = lazies_in((arguments, named))[0] if first is None else first
    scope = first.owner.scope
    if scope.has_stand_ins and not all(map(is_lazy, lazies_in((arguments, named)))):
        arguments, named = tree_map_only(
            Lazy, lambda it: it if is_lazy(it) else it.tensor(), (arguments, named)
        )
        return function(*arguments, **named)
    if scope.had_forward_mode and not torch._C._is_fwd_grad_enabled():
        scope.start_over("it calls an autograd Function of its own")
    result, changes = NotImplemented, name.endswith("_") or named.get("inplace")
    if record is not None:
        result = record(function, name, arguments, named)
    elif name in handlers:
        result = handlers[name](name, *arguments, **named)
    elif changes:
        result = in_place(function, arguments, named, name)
    if result is NotImplemented and record is None and not changes:
        result = recorded(function, arguments, named)
    if result is NotImplemented:
        return on_real_tensors(function, arguments, named, name)
    return result


def in_place(function: Function, arguments: Any, named: dict[str, Any], name: str) -> Any:
    target = arguments[0] if arguments else None
    if not isinstance(target, Lazy) or not target.can_change():
        return NotImplemented
    plain: Function | None = function
    if name.endswith("_"):
        plain = getattr(Tensor, name[:-1], None) or getattr(torch.nn.functional, name[:-1], None)
    named = {key: value for key, value in named.items() if key != "inplace"}
    result = plain(*arguments, **named) if name[:-1] in build.RESHAPES and plain else NotImplemented
    if result is NotImplemented and callable(plain):
        result = recorded(plain, arguments, named)
        result = (
            result if isinstance(result, Lazy) and result.shape[1:] == target.shape[1:] else None
        )
    return target.become(result) if type(result) is Lazy else NotImplemented
