"""Lazy tensors whose rows are not along the first axis, as for a batch of signals on one graph."""

from collections.abc import Callable
from typing import Any
from weakref import ref

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from vicinal.torch._lazy import rules
from vicinal.torch._lazy.dispatch import changed_by, dispatched, handlers
from vicinal.torch._lazy.tensor import Lazy, values_of

ELEMENTWISE = {*rules.ARITHMETIC, *rules.LOGIC, "dropout"} - {"expand", "broadcast_to"}
SCATTERS = {"scatter_add", "scatter_reduce", "index_add", "index_reduce"}


class Batched(Lazy):
    """It is `upright`, whose rows are first, with those moved so that `after` axes follow them."""

    upright: Lazy
    after: int

    @staticmethod
    def around(upright: Tensor, after: int) -> Tensor:
        if upright.dim() - 1 == after or not isinstance(upright, Lazy):
            return upright if upright.dim() - 1 == after else upright.movedim(0, -1 - after)
        batched: Batched = Tensor._make_subclass(Batched, torch.empty(0, device="cpu"))
        batched.__dict__.update(
            upright=upright, after=after, owner=upright.owner, rows=upright.rows
        )
        upright.owner.scope.tensors.insert(0, ref(batched))  # to become real before `upright`
        return batched

    @property
    def node(self) -> Any:  # type: ignore[override]
        return self.upright.node

    @property
    def axis(self) -> int:
        return self.ndim - 1 - self.after

    def size(self, dim: int | None = None) -> Any:
        own = self.node.form.shape
        sizes = *own[: self.axis], self.rows, *own[self.axis :]
        return torch.Size(sizes) if dim is None else sizes[dim]

    @property
    def memory(self) -> Any:  # type: ignore[override]
        return self.upright.memory

    def tensor(self) -> Tensor:
        if self.stands_for is not None:
            return self.stands_for
        rows: Tensor = values_of(self.upright).movedim(0, -1 - self.after)
        return rows.contiguous() if rows.is_floating_point() else rows

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        like = next(it for it in tree_leaves((arguments, named)) if isinstance(it, Batched))
        return dispatched(function, arguments, named or {}, like.turned_call)

    def rows_first(self, sizes: Any) -> tuple[Any, ...]:
        return sizes[self.axis], *sizes[: self.axis], *sizes[self.axis + 1 :]

    def turned_call(
        self, function: Callable[..., Any], name: str, arguments: Any, named: dict[str, Any]
    ) -> Any:
        first, *rest = arguments or [self]
        sizes = rest[0] if len(rest) == 1 and isinstance(rest[0], (tuple, list)) else rest
        if name == "t" and self.ndim == 2:
            return self.upright
        dim = named.get("dim", rest[0] if rest else None)
        if name in ("sum", "mean") and dim == 0 and self.axis == 1 and len(rest) + len(named) == 1:
            return function(self.upright, 1)
        if name in ("expand_as", "type_as"):
            return handlers[name](name, *arguments, **named)
        if name in ("new_zeros", "new_ones", "expand") and first is self:
            if len(sizes) == self.ndim:
                return self.around(
                    function(self.upright, self.rows_first(sizes), **named), self.after
                )
            return NotImplemented if name == "expand" else function(self.upright, *rest, **named)
        tensors = [it for it in tree_leaves((arguments, named)) if isinstance(it, Tensor)]
        if name.removesuffix("_") in SCATTERS and len(rest) >= 3:
            if rest[0] % self.ndim != self.axis or not all(map(self.is_alike, (first, *rest[1:3]))):
                return NotImplemented
            result = function(
                first.upright, 0, rest[1].upright, rest[2].upright, *rest[3:], **named
            )
        elif name == "linear" and first is self and self.after > 0:
            result = function(self.upright, *rest, **named)
        elif name.removesuffix("_") in ELEMENTWISE or self.is_along_last(name, rest, named):
            axes = max(it.dim() for it in tensors)
            if any(
                isinstance(it, Lazy) and self.rows_axis(it) != it.dim() - 1 - self.after
                for it in tensors
            ):
                return NotImplemented
            given, its_named = tree_map_only(
                Tensor, lambda it: self.turned(it, axes), (arguments, named)
            )
            if changed_by(name, arguments, named) is not None and not isinstance(first, Batched):
                return NotImplemented
            result = function(*given, **its_named)
            if not isinstance(result, Tensor):
                return NotImplemented
            if result.dim() < axes:
                return self.around(result, self.after - 1)
        else:
            return NotImplemented
        return (
            first if result is getattr(first, "upright", None) else self.around(result, self.after)
        )

    def is_alike(self, other: object) -> bool:
        return isinstance(other, Batched) and (other.ndim, other.after) == (self.ndim, self.after)

    def is_along_last(self, name: str, rest: list[Any], named: dict[str, Any]) -> bool:
        dim = named.get("dim", rest[0] if rest else None)
        return name in ("cat", "sum", "mean") and self.after > 0 and type(dim) is int and dim == -1

    @staticmethod
    def rows_axis(lazy: Lazy) -> int:
        return lazy.axis if isinstance(lazy, Batched) else 0

    def turned(self, operand: Tensor, axes: int) -> Tensor:
        """With the axis of the rows first, and so many in all."""
        if operand.dim() <= self.after:
            return operand
        if isinstance(operand, Lazy):
            operand = operand.upright if isinstance(operand, Batched) else operand
        else:
            operand = operand.movedim(-1 - self.after, 0)
        for _ in range(axes - operand.dim()):
            operand = operand.unsqueeze(1)
        return operand
