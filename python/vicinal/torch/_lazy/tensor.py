"""A tensor that holds no data, and records what is done to it.

Whatever cannot be recorded gets the real tensors, so the result is right in any case.
"""

from collections.abc import Callable
from math import prod
from typing import Any
from weakref import ref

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
from vicinal.torch._lazy.node import Form, Node, StartOver
from vicinal.torch._lazy.trace import Trace, is_same

Function = Callable[..., Any]

NOTHING = torch.empty(0, device="cpu")
CHANGES_IN_PLACE = {"setitem", "iand", "ior", "ixor", "imod", "ifloordiv", "ipow", "itruediv"}
GATHERS = {"index_select", "getitem", "gather", "embedding", "take_along_dim"}
# What is put off on nodes, so that several reductions share a pass. Any other ends that wait.
ON_NODES = {*rules.ARITHMETIC, *rules.LOGIC, *build.RESHAPES}

# By a torch function's name. One returns NotImplemented for arguments that it does not take.
handlers: dict[str, Function] = {}


class Lazy(Tensor):
    """Beside a node it may stand for the edge_index, one of its rows, or a constant. Those forms
    have the op "index" or "full", and no kernel sees them."""

    node: Node
    owner: Trace
    rows: Any
    # Those that would share its memory. None stands for a tensor of the caller's.
    views: list["ref[Lazy] | None"]

    is_sparse = is_sparse_csr = is_nested = is_meta = is_mkldnn = is_quantized = False
    layout = torch.strided

    @staticmethod
    def of(trace: Trace, node: Node, rows: Any, viewed: "Lazy | None" = None) -> "Lazy":
        lazy: Lazy = Tensor._make_subclass(Lazy, NOTHING)
        weak = ref(lazy)
        views = [] if viewed is None else viewed.views
        lazy.__dict__.update(node=node, owner=trace, rows=rows, views=views)
        views.append(weak)
        trace.scope.tensors.append(weak)
        if viewed is None and node.form.rows == "edges" and node.form.op not in ("given", "index"):
            trace.saved_row_bytes += prod(node.form.shape) * node.form.dtype.itemsize
        return lazy

    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        sizes: torch.Size = self.size()
        return sizes

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self.node.form.shape) + 1

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        return self.node.form.dtype

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self.owner.device

    @property
    def is_cuda(self) -> bool:  # type: ignore[override]
        return self.device.type == "cuda"

    @property
    def is_cpu(self) -> bool:  # type: ignore[override]
        return self.device.type == "cpu"

    @property
    def requires_grad(self) -> bool:  # type: ignore[override]
        return self.node.form.needs_grad

    def size(self, dim: int | None = None) -> Any:
        sizes = self.rows, *self.node.form.shape
        return torch.Size(sizes) if dim is None else sizes[dim]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> Any:
        return self.rows * prod(self.node.form.shape)

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def __len__(self) -> int:
        return int(self.rows)

    @classmethod
    def __torch_function__(
        cls, function: Function, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        return dispatched(function, arguments, named or {})

    @classmethod
    def __torch_dispatch__(cls, function: Function, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        raise StartOver(f"it calls {function} from outside Python")

    def tensor(self) -> Tensor:
        node, form = self.node, self.node.form
        if form.op == "index":
            index = self.owner.index(form.detail)
            if form.detail == "both" or not form.shape:
                return index
            return index.view(-1, *[1] * len(form.shape)).expand(self.shape)
        if form.op == "full" and node.value is None:
            node.hold(torch.full(self.shape, form.detail, dtype=form.dtype, device=self.device))
        if node.value is not None and (form.op == "full" or self.owner.scope.is_closed):
            return node.value
        return self.owner.values([node])[0]

    def require_own_memory(self) -> None:
        if any(view is None or (view() is not None and view() is not self) for view in self.views):
            raise StartOver("it writes in place into an argument or a view of a message")

    def become(self, other: "Lazy") -> "Lazy":
        self.require_own_memory()
        self.node = build.converted(self.owner.device, other.node, self.dtype)
        return self


def lazies_in(values: Any) -> list[Lazy]:
    return [it for it in tree_leaves(values) if isinstance(it, Lazy)]


def computed(lazies: list[Lazy]) -> None:
    """Together, so that they share their passes over the edges."""
    waiting = [it for it in lazies if it.node.value is None]
    waiting = [it for it in waiting if it.node.form.op not in ("index", "full")]
    for trace in dict.fromkeys(it.owner for it in waiting):
        trace.values([it.node for it in waiting if it.owner is trace])


def made_real(values: Any) -> Any:
    if isinstance(values, Tensor):
        return values.tensor() if isinstance(values, Lazy) else values
    lazies = lazies_in(values)
    computed(lazies)
    return tree_map_only(Lazy, Lazy.tensor, values) if lazies else values


def node_of(lazy: Lazy) -> Node:
    """As an argument in the grad mode at hand."""
    node = lazy.node
    if node.form.needs_grad and not torch.is_grad_enabled():
        return build.applied(lazy.owner.device, Tensor.detach, node)
    return node


def argument_of(tensor: Tensor, like: Lazy, has_rows: bool) -> Node:
    rows = like.node.form.rows
    if not isinstance(tensor, Lazy):
        return Node.given(tensor, rows if has_rows else "one")
    form = tensor.node.form
    if form.op == "full" and tensor.node.value is None and has_rows:
        return Node(Form("number", rows, form.shape, form.dtype, False, form.detail))
    is_alike = has_rows and tensor.owner is like.owner and form.rows == rows
    if is_alike and form.op not in ("index", "full"):
        return node_of(tensor)
    return Node.given(tensor.tensor(), rows if has_rows else "one")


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
    values = [it for it in lazies if it.node.form.op not in ("index", "full")]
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
    results = [
        Lazy.of(
            trace,
            rewrites.rewritten(trace, call, place, nodes) or build.called(call, place, rows, nodes),
            like.rows,
            like if call.is_view else None,
        )
        for place in range(len(call.results))
    ]
    return results[0] if call.container is None else call.container(results)


def changed_by(name: str, arguments: Any, named: dict[str, Any]) -> Any:
    changes = name in CHANGES_IN_PLACE or name.endswith("_") or named.get("inplace")
    return named.get("out", arguments[0] if changes and arguments else None)


def on_real_tensors(function: Function, arguments: Any, named: dict[str, Any], name: str) -> Any:
    lazies = lazies_in((arguments, named))
    target = changed_by(name, arguments, named)
    for it in lazies:
        if it.owner.scope.is_closed:
            continue
        if it.node.form.rows == "edges" and it.node.reads_nodes:
            it.owner.scope.not_fused(f"{describe(function, name)} needs its messages at hand")
        if it is target and it.node.form.op != "full":
            it.require_own_memory()
            it.node = Node.given(it.tensor().clone(), it.node.form.rows)
    real_arguments, real_named = made_real((arguments, named))
    result = function(*real_arguments, **real_named)
    indices = [it for it in lazies if it.node.form.op == "index" and not it.owner.scope.is_closed]
    if indices and name in GATHERS and result.is_floating_point() and result.dim() > 1:
        is_wide = result.dtype == torch.float64
        why = "its features are float64" if is_wide else "it gathers rows in a way of its own"
        indices[0].owner.scope.not_fused(why)
    if not isinstance(target, Lazy) or target.node.value is None:
        return result
    written = Node.given(target.node.value, target.node.form.rows)
    if target.node.form.op == "full":
        written.form = written.form._replace(op="full")
    target.node = written
    return None if result is None else target


def describe(function: Function, name: str) -> str:
    if name in ("bool", "item", "float", "int", "index", "tolist", "numpy", "is_nonzero"):
        return "Python code that depends on the data"
    return f"`{function.__self__.__name__ if name == 'get' else name}`"  # type: ignore[attr-defined]


def dispatched(function: Function, arguments: Any, named: dict[str, Any]) -> Any:
    name, first = name_of(function), arguments[0] if arguments else None
    if not isinstance(first, Lazy):
        first = next((it for it in arguments if isinstance(it, Lazy)), None)
        first = lazies_in((arguments, named))[0] if first is None else first
    scope = first.owner.scope
    if scope.is_closed:
        return on_real_tensors(function, arguments, named, name)
    if scope.had_forward_mode and not torch._C._is_fwd_grad_enabled():
        raise StartOver("it calls an autograd Function of its own")
    result = NotImplemented
    if name in handlers:
        result = handlers[name](name, *arguments, **named)
    elif name.endswith("_") or named.get("inplace"):
        result = in_place(function, arguments, named, name)
    if result is NotImplemented and not named.get("inplace") and not name.endswith("_"):
        result = recorded(function, arguments, named)
    if result is NotImplemented:
        return on_real_tensors(function, arguments, named, name)
    return result


def in_place(function: Function, arguments: Any, named: dict[str, Any], name: str) -> Any:
    target = arguments[0] if arguments else None
    if not isinstance(target, Lazy) or target.node.form.op in ("index", "full"):
        return NotImplemented
    plain: Function | None = function
    if name.endswith("_"):
        plain = getattr(Tensor, name[:-1], None) or getattr(torch.nn.functional, name[:-1], None)
    named = {key: value for key, value in named.items() if key != "inplace"}
    result = recorded(plain, arguments, named) if callable(plain) else NotImplemented
    if not isinstance(result, Lazy) or result.shape[1:] != target.shape[1:]:
        return NotImplemented
    return target.become(result)
