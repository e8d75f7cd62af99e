"""The torch functions that move rows between nodes and edges: gathers, scatters, and the two layers
that need them."""

from typing import Any

import torch
from torch import Tensor

from vicinal.torch._lazy import build
from vicinal.torch._lazy.batched import Batched
from vicinal.torch._lazy.dispatch import argument_of, handles, node_of
from vicinal.torch._lazy.group import sums_last_axes
from vicinal.torch._lazy.node import FLOATS, Form, Node, StartOver
from vicinal.torch._lazy.shape_ops import end_of, index_token
from vicinal.torch._lazy.tensor import Lazy
from vicinal.torch._lazy.trace import ListTrace, Trace, is_same

GATHER_AT = {"sources": "at_source", "targets": "at_target"}


def as_token(index: Tensor, beside: Tensor) -> Tensor:
    """Of a row that the layer took from the real edge_index, if that meets a lazy tensor."""
    trace = beside.owner if type(beside) is Lazy and not isinstance(index, Lazy) else None
    end = trace.end_viewed_by(index) if isinstance(trace, ListTrace) else None
    if trace is None or end is None:
        return index
    return index_token(trace, end, index.dtype, tuple(map(int, index.shape[1:])))


@handles("index_select")
def index_select(name: str, input: Tensor, dim: int, index: Tensor) -> Any:
    end = end_of(index := as_token(index, input))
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


@handles("gather")
def gather(name: str, input: Tensor, dim: int, index: Tensor) -> Any:
    index = as_token(index, input)
    if not isinstance(index, Lazy) or not (end := end_of(index)) or dim % input.dim() != 0:
        return NotImplemented
    rows = index_token(index.owner, end, index.dtype)
    return (
        index_select(name, input, 0, rows) if index.shape[1:] == input.shape[1:] else NotImplemented
    )


def is_whole(key: object) -> bool:
    return type(key) is slice and key == slice(None)


@handles("getitem")
def getitem(name: str, input: Tensor, key: Any) -> Any:
    if isinstance(input, Lazy) and input.node.form.detail == "both":
        is_row = type(key) is tuple and len(key) == 2 and (key[1] is ... or is_whole(key[1]))
        key = key[0] if is_row else key
        if type(key) is not int or not -2 <= key < 2:
            return NotImplemented
        is_target = (key % 2 == 1) != input.owner.flipped
        return index_token(input.owner, "targets" if is_target else "sources", input.dtype)
    first, *rest = key if type(key) is tuple and key else (key,)
    is_basic = all(it is None or it is ... or type(it) in (slice, int) for it in rest)
    rows = (
        index_select(name, input, 0, first)
        if is_basic and isinstance(first, Tensor)
        else NotImplemented
    )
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
    end = end_of(index := as_token(index, messages))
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


@handles("scatter_add", "scatter_add_")
def scatter_add(name: str, input: Tensor, dim: int, index: Tensor, src: Tensor) -> Any:
    return scatter_reduce(name, input, dim, index, src, "sum")


@handles("index_add", "index_add_")
def index_add(
    name: str, input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Any:
    return scatter_reduce(name, input, dim, index, source if alpha == 1 else source * alpha, "sum")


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
    is_zero = (
        isinstance(input, Lazy) and input.node.form.op == "full" and not input.node.form.detail
    )
    if isinstance(input, Lazy) and is_zero and (kind == "sum" or not include_self):
        return input.become(out) if name.endswith("_") else out
    whole = with_start(
        out, input.tensor() if isinstance(input, Lazy) else input, kind, include_self
    )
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
    is_fraction = 0 < p < 1 - 2**-24 and form.dtype in FLOATS
    if form.rows != "edges" or not is_fraction or (inplace and not input.can_change()):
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
