"""The torch functions that name the count of rows, move them, or ask about a tensor."""

from math import prod
from typing import Any

import torch
from torch import Tensor

from vicinal.torch._lazy import build
from vicinal.torch._lazy.batched import Batched
from vicinal.torch._lazy.dispatch import handles, node_of, recorded
from vicinal.torch._lazy.node import FLOATS, Form, Node
from vicinal.torch._lazy.tensor import Lazy
from vicinal.torch._lazy.trace import Trace, is_same


def end_of(index: object) -> str | None:
    """Sources or targets, if it is that row of the edge_index, in any broadcast."""
    is_index = isinstance(index, Lazy) and index.node.form.op == "index"
    return index.node.form.detail if is_index and index.node.form.detail != "both" else None  # type: ignore[attr-defined]


def index_token(trace: Trace, end: str, dtype: torch.dtype, shape: tuple[int, ...] = ()) -> Lazy:
    edges = trace.counts["edges"]
    shape, rows = ((edges,), 2) if end == "both" else (shape, edges)
    return Lazy.of(trace, Node(Form("index", "edges", shape, dtype, False, end)), rows, True)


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
    return input.viewed(
        build.reshaped(node_of(input), shape), lambda it: it.reshape(len(it), *shape)
    )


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


@handles("new_tensor")
def new_tensor(_: str, input: Lazy, data: Any, **named: Any) -> Any:
    like = torch.empty(0, dtype=input.dtype, device=input.device)
    return like.new_tensor(data, **named)


@handles("repeat")
def repeat(name: str, input: Lazy, *given: Any) -> Any:
    times = sizes_in(given)
    if not end_of(input) or len(times) != input.ndim or prod(input.shape[1:]) != 1:
        return NotImplemented
    return expand(name, input, -1, *times[1:]) if is_same(times[0], 1) else NotImplemented


@handles("t")
def transposed(_: str, input: Lazy) -> Any:
    is_matrix = input.ndim == 2 and input.node.form.op not in ("index", "full")
    return Batched.around(input, 0) if is_matrix else NotImplemented


@handles("stack")
def stack(_: str, tensors: Any, dim: int = 0) -> Any:
    """Along a new first axis, as before a sum over that."""
    if dim != 0 or not all(type(it) is Lazy and it.node.form.rows == "edges" for it in tensors):
        return NotImplemented
    upright = recorded(torch.stack, (tensors, 1), {})
    return upright if upright is NotImplemented else Batched.around(upright, upright.ndim - 2)
