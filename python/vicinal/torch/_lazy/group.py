"""Gathers recorded ops into one message function, as far as its kernels can take them.

A kernel has one width and one number of heads. Each value is asked for as a scalar, a number for
each head, or a whole row. What cannot be had so becomes an input, which an earlier step stores.
"""

from collections.abc import Container, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from vicinal.torch._lazy import rules
from vicinal.torch._lazy.call import Call
from vicinal.torch._lazy.node import ENDS, FLOATS, REDUCTIONS, Form, Op
from vicinal.torch._lazy.text import Extent, Text, Value

Shape = tuple[int, ...]

# A mask's draws depend on its extent, so its size alone decides that.
MOST_HEADS_OF_A_MASK = 32


class Input(NamedTuple):
    """An op's value as the matrix that a kernel reads."""

    place: int
    own: Shape  # of a row, with as many axes as `shape`
    shape: Shape  # that it is broadcast to
    dtype: torch.dtype
    is_one_row: bool

    def of(self, tensor: Tensor) -> Tensor:
        rows = 1 if self.is_one_row else tensor.size(0)
        if tensor.dtype != self.dtype:
            tensor = tensor.to(self.dtype)
        if self.own != self.shape:
            tensor = tensor.reshape(rows, *self.own).expand(rows, *self.shape)
        is_matrix = not self.is_one_row and tensor.dim() == 2
        return tensor if is_matrix else tensor.reshape(rows, prod(self.shape))


def aligned(shape: Shape, like: Shape) -> Shape:
    return (1,) * len(like) if prod(shape) == 1 else ((1,) * len(like) + shape)[-len(like) :]


def float_type(form: Form) -> torch.dtype:
    return form.dtype if form.dtype in FLOATS else torch.float32


@lru_cache(maxsize=4096)
def has_rule(call: Call, dtype: torch.dtype, dtypes: tuple[torch.dtype, ...]) -> bool:
    table = rules.LOGIC if dtype == torch.bool else rules.ARITHMETIC if dtype in FLOATS else {}
    # Whole numbers need not fit a float, so torch compares them.
    is_exact = dtype in FLOATS or all(it in (*FLOATS, torch.bool) for it in dtypes)
    if call.name not in table or not is_exact:
        return False
    text = Text()
    arguments, named = call.filled([text.value_of(0) for _ in dtypes])
    try:
        return isinstance(table[call.name](*arguments, **named), Value)
    except (TypeError, AttributeError):
        return False


def sums_last_axes(form: Form, terms: Form) -> bool:
    if form.op != "call" or form.detail[0].name not in rules.SUMS or terms.dtype not in FLOATS:
        return False
    arguments, named = form.detail[0].filled([None])
    try:
        dims = rules.SUMS[form.detail[0].name][0](*arguments, **named)
        axes = [dim % (len(terms.shape) + 1) - 1 for dim in ([dims] if type(dims) is int else dims)]
    except TypeError:
        return False
    return prod(terms.shape[min(axes) :]) == prod(terms.shape[axis] for axis in axes)


class Group:
    def __init__(self, ops: Sequence[Op], stored: Container[int], heads: int | None = None) -> None:
        self.text, self.heads = Text(), heads
        self.roots: list[int] = []
        self.outputs: list[Value] = []
        self.inputs: list[Input] = []
        self.ops_on_graph: set[str] = set()
        # The gradient of such a scalar would be a sum over the heads, which no kernel has.
        self.has_learnt_scalar, self._spreads_learnt_scalars = False, heads is not None
        self._ops, self._stored = ops, stored
        self._width: int | None = None
        self._known: dict[tuple[int, Extent, Shape], Value] = {}

    def add(self, root: int) -> bool:
        form, extent = self._ops[root].form, self._own_extent(root)
        if not self._takes(extent, prod(form.shape)):
            return False
        value = self._computed(root, extent, form.shape)
        if value is not None:
            self.roots.append(root)
            self.outputs.append(self._whole(value, form, extent).cast(float_type(form)))
        return value is not None

    def _own_extent(self, place: int) -> Extent:
        form, arguments = self._ops[place]
        size = prod(form.shape)
        if size == 1:
            return Extent.scalar
        if place in self._stored or form.op == "project":
            return Extent.column
        if form.op == "mask":
            return Extent.head if size <= MOST_HEADS_OF_A_MASK else Extent.column
        forms = [self._ops[it].form for it in arguments]
        if len(forms) == 1 and sums_last_axes(form, forms[0]):
            return Extent.head
        alike = [it for it, its in zip(arguments, forms, strict=True) if prod(its.shape) == size]
        is_narrow = any(self._own_extent(it) == Extent.head for it in alike)
        return Extent.head if is_narrow else Extent.column

    def _takes(self, extent: Extent, size: int) -> bool:
        if extent == Extent.head:
            self.heads = self.heads or size
        elif extent == Extent.column:
            self._width = self._width or size
        return size == (1, self.heads, self._width)[extent]

    def _whole(self, value: Value, form: Form, extent: Extent) -> Value:
        """With all the rows and numbers that the form has."""
        if value.extent >= extent and not value.is_one_row:
            return value
        size = prod(form.shape)
        return self.text.broadcast(value, str(form.rows), extent, size, float_type(form))

    def _value(self, place: int, extent: Extent, shape: Shape) -> Value:
        """Broadcast to the shape, or still narrower."""
        key = place, extent, shape
        if key not in self._known:
            value = None if place in self._stored else self._computed(*key)
            self._known[key] = self._input(*key) if value is None else value
        return self._known[key]

    def _full_value(self, place: int, extent: Extent) -> Value:
        form = self._ops[place].form
        return self._whole(self._value(place, extent, form.shape), form, extent)

    def _input(self, place: int, extent: Extent, shape: Shape) -> Value:
        form = self._ops[place].form
        is_rows = extent == Extent.column and isinstance(form.rows, str) and form.rows != "one"
        dtype = float_type(form) if is_rows else torch.float32
        own = aligned(form.shape, shape) if prod(form.shape) < prod(shape) else shape
        self.inputs.append(Input(place, own, shape, dtype, form.rows == "one"))
        rows = 1 if form.rows == "one" else form.rows
        return self.text.input(rows, extent, prod(shape), dtype, form.needs_grad)

    def _computed(self, place: int, extent: Extent, shape: Shape) -> Value | None:
        form, arguments = self._ops[place]
        op, size = form.op, prod(form.shape)
        if op == "number":
            return self.text.value_of(form.detail)
        if op in ENDS:
            self.ops_on_graph.add(op)
            rows = self._value(arguments[0], extent, shape)
            return self._at_nodes(rows, ENDS[op]).apply(op)
        if op == "project":
            return self._projected(arguments, shape) if extent == Extent.column else None
        if op == "reshape" and size in (1, prod(shape)):
            inner = self._ops[arguments[0]].form.shape
            return self._value(arguments[0], extent, inner if size == prod(shape) else shape)
        if op == "call":
            return self._called(form, arguments, extent, shape)
        if size != prod(shape) or (op == "mask" and extent != self._own_extent(place)):
            return None
        if op == "mask":
            self.ops_on_graph.add(op)
            return self.text.mask(extent, size, *form.detail)
        if op == "softmax" or op in REDUCTIONS:
            self.ops_on_graph.add(op)
            return self._full_value(arguments[0], extent).cast(float_type(form)).apply(op)
        return None

    def _at_nodes(self, value: Value, rows: str) -> Value:
        if not value.is_one_row:
            return value
        size = (1, self.heads or 1, self._width or 1)[value.extent]
        return self.text.broadcast(value, rows, value.extent, size, torch.float32)

    def _projected(self, arguments: tuple[int, ...], shape: Shape) -> Value | None:
        features, matrix = arguments
        form = self._ops[features].form
        if form.needs_grad:
            return None
        key = features, Extent.column, ()
        if key not in self._known:
            self._known[key] = self._input(features, Extent.column, form.shape)
        weights = self._value(matrix, Extent.column, shape)
        return self._known[key].apply("project", weights)

    def _called(
        self, form: Form, arguments: tuple[int, ...], extent: Extent, shape: Shape
    ) -> Value | None:
        call, forms = form.detail[0], [self._ops[it].form for it in arguments]
        if len(forms) == 1 and sums_last_axes(form, forms[0]):
            size, terms = prod(form.shape), prod(forms[0].shape)
            fits = extent != Extent.column and size == prod(shape)
            if not (fits and self._takes(Extent.head, size) and self._takes(Extent.column, terms)):
                return None
            _, term, result = rules.SUMS[call.name]
            total = term(self._full_value(arguments[0], Extent.column)).sum_channels(size)
            return result(total, terms // size)
        if not has_rule(call, form.dtype, tuple(it.dtype for it in forms)):
            return None
        # A row that is asked for in another shape of the same size is the same row.
        shape = form.shape if prod(form.shape) == prod(shape) else shape
        values = [self._operand(it, extent, shape) for it in arguments]
        if form.dtype in FLOATS:
            values = [it if it.is_one_row else it.cast(form.dtype) for it in values]
        given, named = call.filled(values)
        table = rules.ARITHMETIC if form.dtype in FLOATS else rules.LOGIC
        value: Value = table[call.name](*given, **named)
        return value

    def _operand(self, place: int, extent: Extent, shape: Shape) -> Value:
        form = self._ops[place].form
        own = aligned(form.shape, shape)
        size = prod(own)
        if size == 1:
            is_learnt = form.needs_grad and extent != Extent.scalar
            self.has_learnt_scalar |= is_learnt
            if is_learnt and self._spreads_learnt_scalars:
                return self._value(place, Extent.head, (self.heads or 1,))
            return self._value(place, Extent.scalar, ())
        last = max(axis for axis, count in enumerate(own) if count > 1) + 1
        is_by_head = extent == Extent.column and own != shape and own[:last] == shape[:last]
        if is_by_head and self._takes(Extent.head, size):
            return self._value(place, Extent.head, form.shape)
        return self._value(place, extent, shape)
