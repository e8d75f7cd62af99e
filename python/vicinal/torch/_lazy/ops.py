"""The torch functions that mean more to a lazy tensor than a call on each row: gathers, scatters,
dropout, and those that name the count of rows."""

import inspect
from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor

from vicinal.torch._lazy import build
from vicinal.torch._lazy.batched import Batched
from vicinal.torch._lazy.group import sums_last_axes
from vicinal.torch._lazy.node import FLOATS, Form, Node, StartOver
from vicinal.torch._lazy.tensor import Lazy, argument_of, handlers, node_of, recorded
from vicinal.torch._lazy.trace import Trace, is_same

GATHER_AT = {"sources": "at_source", "targets": "at_target"}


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


def end_of(index: object) -> str | None:
    """ "sources" or "targets", if it is that row of the edge_index, in any broadcast."""
    is_index = isinstance(index, Lazy) and index.node.form.op == "index"
    return index.node.form.detail if is_index and index.node.form.detail != "both" else None  # type: ignore[attr-defined]


def index_token(trace: Trace, end: str, dtype: torch.dtype, shape: tuple[int, ...] = ()) -> Lazy:
    edges = trace.counts["edges"]
    shape, rows = ((edges,), 2) if end == "both" else (shape, edges)
    token = Lazy.of(trace, Node(Form("index", "edges", shape, dtype, False, end)), rows)
    token.views.append(None)
    return token


def sizes_in(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    is_packed = len(arguments) == 1 and isinstance(arguments[0], (tuple, list))
    return tuple(arguments[0]) if is_packed else arguments


@handles("numel", "is_floating_point", "ndimension", "nelement")
def ask(name: str, input: Lazy) -> Any:
    return getattr(input, {"ndimension": "dim", "nelement": "numel"}.get(name, name))()


@handles("torch._ops.aten.sym_size.int")
def size_of(_: str, input: Lazy, dim: int) -> Any:
    return input.size(dim)


@handles("view", "reshape")
def reshape(name: str, input: Lazy, *given: Any) -> Any:
    sizes, form = sizes_in(given), input.node.form
    if not sizes or isinstance(sizes[0], torch.dtype) or form.op == "full" or form.detail == "both":
        return NotImplemented
    size = prod(form.shape)
    if size == 1 and is_same(sizes[0], 1) and [it for it in sizes if not is_same(it, 1)] == [-1]:
        column = reshape(name, input, -1, *[1] * (len(sizes) - 1))
        return Batched.around(column, sizes[::-1].index(-1))
    if not (is_same(sizes[0], -1) or is_same(sizes[0], input.rows)):
        return NotImplemented
    shape = tuple(map(int, sizes[1:]))
    if is_same(sizes[0], input.rows) and shape.count(-1) == 1 and prod(shape) < 0:
        shape = tuple(size // -prod(shape) if it == -1 else it for it in shape)
    if prod(shape) != size or min(shape, default=1) < 1:
        return NotImplemented
    if form.op == "index":
        return index_token(input.owner, form.detail, form.dtype, shape)
    return Lazy.of(input.owner, build.reshaped(node_of(input), shape), input.rows, input)


@handles("unsqueeze")
def unsqueeze(name: str, input: Lazy, dim: int) -> Any:
    axis, shape = dim + input.ndim if dim < 0 else dim - 1, input.node.form.shape
    if not 0 <= axis <= len(shape):
        return NotImplemented
    return reshape(name, input, -1, *shape[:axis], 1, *shape[axis:])


@handles("expand", "broadcast_to")
def expand(_: str, input: Lazy, *given: Any) -> Any:
    sizes = sizes_in(given)
    if len(sizes) != input.ndim or not (is_same(sizes[0], -1) or is_same(sizes[0], input.rows)):
        return NotImplemented
    if end := end_of(input):
        pairs = list(zip(input.node.form.shape, map(int, sizes[1:]), strict=True))
        if all(own in (1, new) or new == -1 for own, new in pairs):
            return index_token(input.owner, end, input.dtype, tuple(map(max, pairs)))
    return recorded(Tensor.expand, (input, -1, *sizes[1:]), {})


@handles("expand_as", "view_as", "reshape_as", "type_as")
def like_other(name: str, input: Tensor, other: Tensor) -> Any:
    if name == "type_as":
        return input.to(other.device, other.dtype)
    return getattr(input, name.removesuffix("_as"))(other.shape)


@handles("to")
def to(_: str, input: Tensor, *given: Any, non_blocking: bool = False, **named: Any) -> Any:
    device, dtype = named.pop("device", None), named.pop("dtype", None)
    for it in given:
        if isinstance(it, Tensor):
            device, dtype = it.device, it.dtype
        else:
            device, dtype = (device, it) if isinstance(it, torch.dtype) else (it, dtype)
    if named or isinstance(device, bool):
        return NotImplemented
    if not isinstance(input, Lazy):
        return input.to(device, dtype)
    wanted = input.device if device is None else torch.device(device)
    if wanted != input.device and wanted != torch.device(input.device.type):
        return NotImplemented
    return input if dtype in (None, input.dtype) else recorded(Tensor.to, (input, dtype), {})


@handles("contiguous", "long")
def unchanged(name: str, input: Lazy) -> Any:
    return input if name == "contiguous" or input.dtype == torch.int64 else NotImplemented


@handles("new_zeros", "new_ones", "new_empty", "new_full")
def new(name: str, input: Lazy, *given: Any, **named: Any) -> Any:
    dtype, device = named.pop("dtype", None) or input.dtype, named.pop("device", input.device)
    value = {"new_zeros": 0.0, "new_ones": 1.0}.get(name)
    sizes = sizes_in(given)
    if value is None or named or not sizes or device != input.device or dtype not in FLOATS:
        return getattr(torch, name.removeprefix("new_"))(
            *given, dtype=dtype, device=device, **named
        )
    form = Form("full", "any", tuple(map(int, sizes[1:])), dtype, False, value)
    return Lazy.of(input.owner, Node(form), sizes[0])


@handles("index_select")
def index_select(name: str, input: Tensor, dim: int, index: Tensor) -> Any:
    end = end_of(index)
    if end is None or not isinstance(index, Lazy) or index.ndim != 1 or input.dtype not in FLOATS:
        return NotImplemented
    trace = index.owner
    if input.dim() == 0 or input.layout != torch.strided or input.device != trace.device:
        return NotImplemented
    if dim % input.dim() != 0:
        rows = index_select(name, input.movedim(dim, 0), 0, index)
        after = input.dim() - 1 - dim % input.dim()
        return rows if rows is NotImplemented else Batched.around(rows, after)
    if 0 in input.shape[1:] or not trace.takes(end, input.size(0)):
        return NotImplemented
    if isinstance(input, Lazy):
        is_here = input.owner is trace and input.node.form.rows == end == "targets"
        rows = node_of(input) if is_here else Node.given(input.tensor(), end)
    else:
        rows = Node.given(input, end)
    return Lazy.of(trace, rows.along(GATHER_AT[end], "edges"), index.rows)


@handles("getitem")
def getitem(name: str, input: Tensor, key: Any) -> Any:
    if isinstance(input, Lazy) and input.node.form.detail == "both":
        if type(key) is not int or key not in (0, 1):
            return NotImplemented
        is_target = (key == 1) != input.owner.flipped
        return index_token(input.owner, "targets" if is_target else "sources", input.dtype)
    first, *rest = key if type(key) is tuple and key else (key,)
    is_basic = all(it is None or it is ... or type(it) in (slice, int) for it in rest)
    rows = index_select(name, input, 0, first) if is_basic else NotImplemented
    return rows[(slice(None), *rest)] if rest and rows is not NotImplemented else rows


@handles("unbind")
def unbind(_: str, input: Lazy, dim: int = 0) -> Any:
    return (input[0], input[1]) if input.node.form.detail == "both" and dim == 0 else NotImplemented


def reduced(trace: Trace, messages: Node, op: str) -> Node:
    """A sum goes before a linear map of the messages, which then runs on the nodes."""
    form, rows = messages.form, "sources" if op == "sum_at_source" else "targets"
    if op == "sum" and form.op == "number":
        counts = trace.in_degrees()
        if form.shape or form.detail != 1 or form.dtype != counts.dtype:
            counts = (counts * form.detail).to(form.dtype)
            counts = counts.view(-1, *[1] * len(form.shape)).expand(-1, *form.shape)
        return Node.given(counts, rows)
    if op != "sum" or messages.value is not None or form.op != "call":
        return messages.along(op, rows)
    (call, _), (inner, *shared) = form.detail, messages.arguments
    is_middle_sum = call.name in ("sum", "mean") and not sums_last_axes(form, inner.form)
    is_map = call.name == "linear" and all(it.form.rows == "one" for it in shared)
    if not (is_middle_sum or is_map) or inner.form.dtype not in FLOATS:
        return messages.along(op, rows)
    [sums] = trace.values([reduced(trace, inner, op)])
    out = call([sums, *[it.tensor() for it in shared]], 0)
    if len(shared) == 2:  # each edge brings the bias
        others = (trace.in_degrees() - 1).view(-1, *[1] * len(form.shape))
        out = (out + others * shared[1].tensor()).to(form.dtype)
    return Node.given(out, rows)


def reduction(messages: Tensor, index: Tensor, count: Any, reduce: str) -> Lazy | None:
    """By sum, mean, max or min."""
    end = end_of(index)
    if end is None or not isinstance(index, Lazy) or not isinstance(messages, Lazy):
        return None
    trace, form = index.owner, messages.node.form
    is_on_edges = form.op == "full" or (messages.owner is trace and form.rows == "edges")
    if not is_on_edges or form.dtype not in FLOATS or not is_same(messages.rows, index.rows):
        return None
    if (end == "sources" and reduce != "sum") or not trace.takes(end, count):
        return None
    op = "sum_at_source" if end == "sources" else "sum" if reduce == "mean" else reduce
    out = Lazy.of(trace, reduced(trace, argument_of(messages, index, True), op), count)
    if reduce != "mean":
        return out
    counts = trace.in_degrees().clamp(min=1).view(-1, *[1] * len(form.shape))
    mean: Lazy = (out / counts).to(form.dtype)  # type: ignore[assignment]
    return mean


@handles("scatter_add", "scatter_add_", "index_add", "index_add_")
def scatter_add(name: str, input: Tensor, dim: int, index: Tensor, src: Tensor) -> Any:
    return scatter_reduce(name, input, dim, index, src, "sum")


@handles("scatter_reduce", "scatter_reduce_", "index_reduce", "index_reduce_")
def scatter_reduce(
    name: str,
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Any:
    rest = src.shape[1:]
    fits = index.shape[1:] == (() if name.startswith("index") else rest) and input.shape[1:] == rest
    if not fits or input.dtype != src.dtype or input.dim() == 0 or dim % input.dim() != 0:
        return NotImplemented
    kind = reduce.removeprefix("a")
    out = reduction(src, index, input.size(0), kind) if kind != "prod" else None
    if out is None:
        return NotImplemented
    node = input.node if isinstance(input, Lazy) else None
    is_zero = node and node.form.op == "full" and node.value is None and node.form.detail == 0
    if is_zero and (kind == "sum" or not include_self):
        return input.become(out) if name.endswith("_") else out  # type: ignore[attr-defined]
    start = input.tensor() if isinstance(input, Lazy) else input
    whole = with_start(out, start, kind, include_self)
    return input.copy_(whole) if name.endswith("_") else whole


def with_start(out: Lazy, start: Tensor, reduce: str, includes_it: bool) -> Tensor:
    """As a scatter into a tensor that holds something."""
    found = out.tensor()
    if reduce == "sum" and includes_it:
        return start + found
    counts = out.owner.in_degrees().view(-1, *[1] * (start.dim() - 1))
    if includes_it and reduce == "mean":
        return ((found * counts + start) / (counts + 1)).to(start.dtype)
    if includes_it:
        found = (torch.maximum if reduce == "max" else torch.minimum)(found, start.clone())
    return torch.where(counts > 0, found, start)


class Unknown(Node):
    def tensor(self) -> Tensor:
        raise StartOver("it asks which edge gave an extreme")


@handles("torch._ops.torch_scatter.scatter_max", "torch._ops.torch_scatter.scatter_min")
def scatter_extreme(
    name: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> Any:
    """PyG uses these where torch_scatter is installed."""
    fits = out is None and dim_size is not None and dim % src.dim() == 0
    found = reduction(src, index, dim_size, name[-3:]) if fits else None
    if found is None:
        return NotImplemented
    places = Unknown(Form("given", "targets", found.node.form.shape, torch.int64, False))
    places.hold(found.owner.in_degrees())
    return found, Lazy.of(found.owner, places, found.rows)


@handles("vicinal.torch._segments.segment_reduce")
def segment_reduce(_: str, messages: Tensor, index: Tensor, count: int, reduce: str) -> Any:
    out = reduction(messages, index, count, reduce)
    return NotImplemented if out is None else out


@handles("vicinal.torch._segments.segment_softmax")
def segment_softmax(_: str, logits: Tensor, index: Tensor, count: int) -> Any:
    if not isinstance(logits, Lazy) or end_of(index) != "targets" or logits.dtype not in FLOATS:
        return NotImplemented
    if logits.owner is not index.owner or not logits.owner.takes("targets", count):  # type: ignore[attr-defined]
        return NotImplemented
    return Lazy.of(logits.owner, node_of(logits).along("softmax", "edges"), logits.rows)


@handles("dropout")
def dropout(
    _: str,
    input: Lazy,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    train: bool = True,
) -> Any:
    form = input.node.form
    if p == 0 or (not (training and train) and 0 <= p <= 1):
        return input
    if form.rows != "edges" or form.dtype not in FLOATS or not 0 < p < 1 - 2**-24:
        return NotImplemented
    detail = float(p), input.owner.next_mask()
    mask = Node(Form("mask", "edges", form.shape, form.dtype, False, detail))
    kept = build.applied(input.owner.device, torch.mul, node_of(input), mask)
    out = Lazy.of(input.owner, kept, input.rows)
    return input.become(out) if inplace else out


@handles("batch_norm")
def batch_norm(
    _: str,
    input: Lazy,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Its statistics are sums over the edges."""
    if not isinstance(input, Lazy) or input.ndim != 2 or not input.node.reads_nodes:
        return NotImplemented
    if input.node.form.rows != "edges" or is_same(input.rows, 1) or is_same(input.rows, 0):
        return NotImplemented

    def mean_of(rows: Any) -> Tensor:
        [sums] = input.owner.values([reduced(input.owner, node_of(rows), "sum")])
        mean: Tensor = sums.sum(0) / input.rows
        return mean

    wide = input.to(torch.float32)
    mean = mean_of(wide) if training or running_mean is None else running_mean
    centred = wide - mean
    variance = mean_of(centred * centred) if training or running_var is None else running_var
    if training and running_mean is not None and running_var is not None:
        unbiased = variance * (input.rows / (input.rows - 1))
        for held, now in (running_mean, mean), (running_var, unbiased):
            held.lerp_(now.detach().to(held.dtype), momentum)
    scale = (variance + eps).rsqrt()
    out = centred * (scale if weight is None else scale * weight)
    return (out if bias is None else out + bias).to(input.dtype)
