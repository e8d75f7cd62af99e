"""A tensor that holds no data, until something needs that."""

from collections.abc import Callable, Iterable
from math import prod
from typing import Any
from weakref import ref

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from vicinal.torch._lazy import build
from vicinal.torch._lazy.node import Node
from vicinal.torch._lazy.scope import Scope
from vicinal.torch._lazy.trace import Trace
from vicinal.torch._library import is_traced

View = Callable[[Tensor], Tensor]

NOTHING = torch.empty(0, device="cpu")
# Forms that no kernel sees: the edge_index or one of its rows, and a constant of any rows.
NO_VALUES = "index", "full"


class Memory:
    """What a lazy tensor and its views would share."""

    def __init__(self, root: Node, is_callers: bool = False) -> None:
        self.root, self.is_callers = root, is_callers
        self.members: list[ref[Lazy]] = []


class Lazy(Tensor):
    node: Node
    owner: Trace
    rows: Any
    memory: Memory
    views: tuple[View, ...]  # that lead to it from its memory's root
    stands_for: Tensor | None = None  # once it is real, where it cannot become that tensor

    is_sparse = is_sparse_csr = is_nested = is_meta = is_mkldnn = is_quantized = False
    layout = torch.strided

    @staticmethod
    def of(trace: Trace, node: Node, rows: Any, is_callers: bool = False) -> "Lazy":
        if node.form.rows == "edges" and node.form.op not in ("given", "index"):
            trace.saved_row_bytes += prod(node.form.shape) * node.form.dtype.itemsize
        return Lazy._made(trace, node, rows, Memory(node, is_callers), ())

    @staticmethod
    def _made(
        trace: Trace, node: Node, rows: Any, memory: Memory, views: tuple[View, ...]
    ) -> "Lazy":
        lazy: Lazy = Tensor._make_subclass(Lazy, NOTHING)
        lazy.__dict__.update(node=node, owner=trace, rows=rows, memory=memory, views=views)
        memory.members.append(weak := ref(lazy))
        trace.scope.tensors.append(weak)
        return lazy

    def viewed(self, node: Node, view: View) -> "Lazy":
        return Lazy._made(self.owner, node, self.rows, self.memory, (*self.views, view))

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
        cls, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        from vicinal.torch._lazy import dispatch  # which makes lazy tensors in its turn

        return dispatch.dispatched(function, arguments, named or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        scope = lazies_in((arguments, named))[0].owner.scope
        scope.start_over(f"it calls {function} from outside Python")

    def tensor(self) -> Tensor:
        """Its values. It stays lazy."""
        node, form = self.node, self.node.form
        if self.stands_for is not None:
            return self.stands_for
        if form.op == "index":
            index = self.owner.index(form.detail)
            if form.detail == "both" or not form.shape:
                return index
            return index.view(-1, *[1] * len(form.shape)).expand(self.shape)
        if form.op == "full":
            return torch.full(self.shape, form.detail, dtype=form.dtype, device=self.device)
        return self.owner.values([node])[0]

    def can_change(self) -> bool:
        """Whether a write in place is no more than standing for another node."""
        is_alone = all(it is None or it is self for it in (weak() for weak in self.memory.members))
        # Under no_grad a write leaves the gradient's way as it was.
        is_seen = torch.is_grad_enabled() or not self.node.form.needs_grad
        return is_alone and is_seen and not self.memory.is_callers

    def become(self, other: "Lazy") -> "Lazy":
        self.node = build.converted(self.owner.device, other.node, self.dtype)
        self.memory, self.views = Memory(self.node), ()
        self.memory.members.append(ref(self))
        return self

    def turn_into(self, tensor: Tensor) -> Tensor:
        """Whoever holds this object has the real tensor from now on. Returns that."""
        if is_traced(tensor):
            self.stands_for, self.owner.scope.has_stand_ins = tensor, True
            return tensor
        torch._C._swap_tensor_impl(self, tensor.view_as(tensor))
        self.__dict__.clear()
        self.__class__ = Tensor  # type: ignore[assignment]
        return self


def is_lazy(value: object) -> bool:
    return isinstance(value, Lazy) and value.stands_for is None


def lazies_in(values: Any) -> list[Lazy]:
    return [it for it in tree_leaves(values) if isinstance(it, Lazy)]


def alive_in(scope: Scope) -> list[Lazy]:
    """In the order of their making."""
    return [it for weak in scope.tensors if is_lazy(it := weak())]  # type: ignore[misc]


def compute(lazies: Iterable[Lazy]) -> None:
    """Values on edges go in turn, so that a later one is made of the earlier. Those on nodes share
    their passes."""
    waiting = [it for it in lazies if is_lazy(it) and it.node.form.op not in NO_VALUES]
    waiting.sort(key=lambda it: it.node.number)
    for trace in dict.fromkeys(it.owner for it in waiting):
        own = [it.node for it in waiting if it.owner is trace and it.node.value is None]
        for node in own:
            trace.values([node] if node.form.rows == "edges" else [])
        trace.values(own)


def values_of(values: Any) -> Any:
    """With a tensor in the place of each lazy one."""
    if isinstance(values, Tensor):
        return values.tensor() if isinstance(values, Lazy) else values
    lazies = lazies_in(values)
    compute(lazies)
    return tree_map_only(Lazy, lambda it: it.tensor(), values) if lazies else values


def make_real(lazy: Lazy, as_copy: bool) -> None:
    """And its views, as views of it. What was recorded before reads it, unless it is a copy."""
    if not is_lazy(lazy):
        return
    if type(lazy) is not Lazy or lazy.node.form.op in NO_VALUES:
        lazy.turn_into(lazy.tensor())
        return
    memory = lazy.memory
    with torch.enable_grad():
        [root] = lazy.owner.values([memory.root])
        is_copy = as_copy and not memory.is_callers
        root = root.clone() if is_copy else root
        for member in [it for weak in memory.members if is_lazy(it := weak())]:
            assert member is not None
            node, tensor = member.node, root
            for view in member.views:
                tensor = view(tensor)
            tensor = member.turn_into(tensor)
            root = tensor if node is memory.root else root
            if not is_copy:
                node.hold(tensor)


def make_all_real(scope: Scope) -> None:
    compute(alive_in(scope))
    for lazy in alive_in(scope):
        make_real(lazy, False)


def give_up(scope: Scope, reason: str) -> None:
    """The rest of the call runs on real tensors."""
    scope.not_fused(reason)
    scope.is_off = True
    make_all_real(scope)
