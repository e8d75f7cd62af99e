"""A Share as an edge_index, for layers that work on that themselves, as by adding self loops.

Its sources number the halo after the rank's own nodes. So a tensor with a row for each own node is
extended before they index it. What might mean something else on a shard than on the whole graph is
refused.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from vicinal.errors import InputError
from vicinal.torch._lazy.call import name_of
from vicinal.torch._plan import Plan

if TYPE_CHECKING:
    from vicinal.torch.distributed import Share

Kind = TypeVar("Kind", bound="Local")

KEEP_IDS = {"to", "long", "contiguous", "clone", "detach"}
RESHAPES = {"view", "reshape", "unsqueeze", "expand", "expand_as"}
SUMS = {"scatter_add", "scatter_add_", "index_add", "index_add_"}
NEW = {"new_zeros", "new_ones", "new_full", "new_empty", "ones_like", "zeros_like"}


class Local(Tensor):
    share: "Share"

    @classmethod
    def of(cls: type[Kind], ids: Tensor, share: "Share") -> Kind:
        local = ids.as_subclass(cls)
        local.__dict__.update(share=share, ids=ids)
        return local

    def plain(self) -> Tensor:
        ids: Tensor = self.__dict__["ids"]
        return ids

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        if not all(issubclass(kind, Local) or kind is Tensor for kind in types):
            return NotImplemented
        name = name_of(function)
        local = next(it for it in tree_leaves((arguments, named)) if isinstance(it, Local))
        plain, named = tree_map_only(Local, Local.plain, (arguments, named or {}))
        found = local.special(name, function, arguments, plain, named)
        if found is not NotImplemented:
            return found
        if name in ("item", "tolist", "numpy", "array") or name.endswith("_") or name == "setitem":
            local.refuse(name)
        result = function(*plain, **named)
        if name in NEW or not any(isinstance(it, Tensor) for it in tree_leaves(result)):
            return result
        if name not in KEEP_IDS or arguments[0] is not local or result.is_floating_point():
            local.refuse(name)
        return local if result is local.plain() else local.of(result, local.share)

    def special(
        self, name: str, function: Callable[..., Any], given: Any, plain: Any, named: Any
    ) -> Any:
        raise NotImplementedError

    def refuse(self, name: str) -> NoReturn:
        raise InputError(
            f"`{name}` of a Share's edges would not give what it does on the whole graph; do that "
            "before `distribute`"
        )


class LocalEdges(Local):
    _planned: tuple[Plan, int] | None = None

    def special(
        self, name: str, function: Callable[..., Any], given: Any, plain: Any, named: Any
    ) -> Any:
        if name == "unbind" and plain[1:] in ((), (0,)) and not named:
            return self[0], self[1]
        if name == "getitem" and given[0] is self:
            key = plain[1]
            if type(key) is int:
                row = self.plain()[key]
                return row if key % 2 else LocalSources.of(row, self.share)
            if (
                type(key) is tuple
                and len(key) == 2
                and type(key[0]) is slice
                and key[0] == slice(None)
            ):
                return self.of(self.plain()[key], self.share)
        if name == "cat" and (result := function(*plain, **named)).size(0) == 2:
            return self.of(result, self.share)
        return NotImplemented

    def plan(self) -> Plan:
        return self._plan_and_most()[0]

    def most_edges(self) -> int:
        """That any rank has."""
        return self._plan_and_most()[1]

    def _plan_and_most(self) -> tuple[Plan, int]:
        self._planned = self._planned or self.share._plan_for(self.plain())
        return self._planned


class LocalSources(Local):
    def special(
        self, name: str, function: Callable[..., Any], given: Any, plain: Any, named: Any
    ) -> Any:
        share, first = self.share, plain[0]
        if given[0] is self:
            keeps_ids = name in RESHAPES or (name == "getitem" and not isinstance(given[1], Local))
            if keeps_ids:
                return self.of(function(*plain, **named), share)
        if name in ("eq", "ne") and all(isinstance(it, Tensor) for it in plain):
            return function(*plain)
        if given[0] is self or first.dim() == 0:
            return NotImplemented
        by_axis = name in SUMS or name == "index_select"
        axis = plain[1] if by_axis and len(plain) > 1 else named.get("dim", 0)
        if first.size(axis) != share.num_nodes:
            return NotImplemented
        if name == "setitem" and given[1] is self and bool((plain[1] < share.num_nodes).all()):
            return function(*plain)
        if name == "index_select" or (name == "getitem" and given[1] is self):
            whole = share._with_halo(first.movedim(axis, 0)).movedim(0, axis)
            return function(whole, *plain[1:], **named)
        if name in SUMS and axis % first.dim() == 0:
            zeros = first.new_zeros(share.num_nodes + share.halo_rows, *first.shape[1:])
            sums = share._to_owners(function(zeros, *plain[1:], **named))
            return first.add_(sums) if name.endswith("_") else first + sums
        return NotImplemented
