"""PyG's way to write a layer, without PyG: `propagate` calls `message`, `aggregate`, `update`."""

import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from vicinal.errors import InputError
from vicinal.torch._aggregation import Reductions, aggregation_of
from vicinal.torch._lazy.entry import outcome_of, restored_state, scoped, stored_state
from vicinal.torch._lazy.tokens import lazy_arguments, propagated, set_attribute, settled
from vicinal.torch._runtime import why_plain_ops
from vicinal.torch._sparse import is_matrix
from vicinal.torch._sparse_products import as_list

STEPS = "message", "aggregate", "update", "edge_update"
PRODUCT = "message_and_aggregate"
Size = tuple[int | None, int | None] | None
Hook = Callable[..., Any]


def registering(kind: str) -> Callable[[Any, Hook], RemovableHandle]:
    def register(self: "MessagePassing", hook: Hook) -> RemovableHandle:
        hooks = self._step_hooks.setdefault(kind, OrderedDict())
        handle = RemovableHandle(hooks)
        hooks[handle.id] = hook
        return handle

    return register


class MessagePassing(torch.nn.Module):
    """`to_hetero`, `Explainer` and others look for PyG's class, and pass over any other module
    without a word. So this becomes a subclass of that if PyG is in use."""

    _step_names: ClassVar[dict[str, tuple[str, ...]]]
    _has_own_steps: ClassVar[bool]
    _has_product: ClassVar[bool]
    aggr_module: Any

    # What Explainer sets.
    explain: bool | None = None
    _apply_sigmoid = True
    decomposed_layers = 1  # which saves memory that no layer here takes

    def __init__(
        self,
        aggr: Any = "add",
        *,
        aggr_kwargs: dict[str, Any] | None = None,
        flow: str = "source_to_target",
        node_dim: int = -2,
        decomposed_layers: int = 1,
    ) -> None:
        torch.nn.Module.__init__(self)
        adopt_base()
        if flow not in ("source_to_target", "target_to_source"):
            raise InputError(f"flow must be 'source_to_target' or 'target_to_source', not {flow!r}")
        self.aggr = [*map(str, aggr)] if isinstance(aggr, (list, tuple)) else aggr and str(aggr)
        self.flow, self.node_dim, self.decomposed_layers = flow, node_dim, decomposed_layers
        self.aggr_module = aggregation_of(aggr, aggr_kwargs or {})
        self._step_hooks: dict[str, OrderedDict[int, Hook]] = {}
        self._edge_mask: Any = None
        self._loop_mask: Any = None
        outcome_of(self)

    def __init_subclass__(cls) -> None:
        cls._step_names = {}
        for step in (*STEPS, PRODUCT):
            names = [*inspect.signature(getattr(cls, step)).parameters][1:]
            cls._step_names[step] = tuple(
                names if step in ("message", "edge_update") else names[1:]
            )
        cls._has_product = cls.message_and_aggregate is not MessagePassing.message_and_aggregate
        methods = [getattr(cls, name) for name in (*STEPS, PRODUCT, "propagate", "edge_updater")]
        cls._has_own_steps = any(not it.__module__.startswith("vicinal.") for it in methods)

    __setattr__ = set_attribute

    def __getstate__(self) -> dict[str, Any]:
        return stored_state(torch.nn.Module.__getstate__(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "reduce" in state:  # as release a8042e3 saved a layer
            names = state.pop("reductions", [state.pop("reduce")])
            state |= {"aggr_module": Reductions(names), "_step_hooks": {}, "_edge_mask": None}
        torch.nn.Module.__setstate__(self, restored_state(state))
        adopt_base()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"

    @property
    def _reductions(self) -> list[str]:
        return self.aggr_module.names if isinstance(self.aggr_module, Reductions) else []

    def _multiplies_matrices(self) -> bool:
        """Whether a sparse adj_t goes to `message_and_aggregate`, as in PyG."""
        is_there = self._has_product
        return is_there and len(self._reductions) == 1 and not self.explain

    def _is_as_written(self) -> bool:
        """Whether nothing but the layer's own steps will see its messages."""
        return not (
            self._has_own_steps
            or self.explain
            or not self._reductions
            or any(len(hooks) > 0 for hooks in self._step_hooks.values())
            or why_plain_ops()
        )

    def message(self, x_j: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return (
            x_j if edge_weight is None else edge_weight.view(-1, *[1] * self._row_axes(x_j)) * x_j
        )

    def aggregate(
        self, inputs: Tensor, index: Tensor, ptr: Tensor | None = None, dim_size: Any = None
    ) -> Tensor:
        out: Tensor = self.aggr_module(inputs, index, ptr=ptr, dim_size=dim_size, dim=self.node_dim)
        return out

    def message_and_aggregate(self, adj_t: Any, x: Any) -> Tensor:
        raise NotImplementedError

    def update(self, inputs: Tensor) -> Tensor:
        return inputs

    def edge_update(self) -> Tensor:
        raise NotImplementedError

    def _row_axes(self, rows: Tensor) -> int:
        return rows.dim() - 1 - self.node_dim % rows.dim()

    def _propagate(self, edge_index: Any, size: Size = None, **named: Any) -> Any:
        edge_index, size, named = given = self._before("propagate", (edge_index, size, named))
        if is_matrix(edge_index) and self._multiplies_matrices():
            out = self._stepped(PRODUCT, (edge_index,), named)
            return self._hooked("propagate", given, self._stepped("update", (out,), named))
        found = self._collected(edge_index, size, named, STEPS[:3])
        out = self._stepped("message", (), found)
        if self.explain:
            out = out * self._mask(out, found["dim_size"])
        out = self._stepped("aggregate", (out,), found)
        out = self._stepped("update", (propagated(self, out, named),), found)
        return self._hooked("propagate", given, settled(out))

    def _edge_updater(self, edge_index: Any, size: Size = None, **named: Any) -> Any:
        edge_index, size, named = given = self._before("edge_updater", (edge_index, size, named))
        out = self._stepped("edge_update", (), self._collected(edge_index, size, named, STEPS[3:]))
        return self._hooked("edge_updater", given, out)

    def _before(self, kind: str, given: tuple[Any, ...]) -> tuple[Any, ...]:
        for hook in self._hooks(kind + "_pre"):
            given = hook(self, given) or given
        return given

    propagate = scoped(_propagate, False)
    edge_updater = scoped(_edge_updater, False)

    def _collected(
        self, edge_index: Any, size: Size, named: dict[str, Any], steps: tuple[str, ...]
    ) -> dict[str, Any]:
        names = [name for step in steps for name in self._step_names[step]]
        if is_matrix(edge_index) or hasattr(edge_index, "sparse_size"):
            edge_index, named = as_list(self, edge_index, names, {**named, "size": size})
            size = named.pop("size")
        edge_index, named = lazy_arguments(self, edge_index, names, named)
        j, i = (0, 1) if self.flow == "source_to_target" else (1, 0)
        counts, ends = list(size or (None, None)), (edge_index[0], edge_index[1])
        found = {
            "edge_index": edge_index,
            "edge_index_i": ends[i],
            "edge_index_j": ends[j],
            **named,
        }
        for name in names:
            if name[-2:] not in ("_i", "_j") or name[:-2] not in named or name in found:
                continue
            given, end = named[name[:-2]], j if name.endswith("_j") else i
            pair = given if isinstance(given, (tuple, list)) else (given, given)
            for side, rows in enumerate(pair):
                if counts[side] is None and isinstance(rows, Tensor):
                    counts[side] = rows.size(self.node_dim)
            rows = pair[1 if name.endswith("_i") else 0]
            is_tensor = isinstance(rows, Tensor)
            found[name] = rows.index_select(self.node_dim, ends[end]) if is_tensor else rows
        size_i = counts[j] if counts[i] is None else counts[i]
        size_j = counts[i] if counts[j] is None else counts[j]
        sizes = {"size": counts, "size_i": size_i, "size_j": size_j, "dim_size": size_i}
        return {"index": ends[i], "ptr": None, **sizes, **found}

    def _stepped(self, step: str, inputs: tuple[Any, ...], found: dict[str, Any]) -> Any:
        named = {name: found[name] for name in self._step_names[step] if name in found}
        shown = inputs if step == PRODUCT else ()
        for hook in self._hooks(step + "_pre"):
            changed = hook(self, (*shown, named))
            if changed is not None:
                *first, named = changed if type(changed) is tuple else (changed,)
                inputs = tuple(first) or inputs
        return self._hooked(step, (*shown, named), getattr(self, step)(*inputs, **named))

    def _hooks(self, kind: str) -> list[Hook]:
        return [*self._step_hooks[kind].values()] if kind in self._step_hooks else []

    def _hooked(self, kind: str, inputs: tuple[Any, ...], out: Any) -> Any:
        for hook in self._hooks(kind):
            changed = hook(self, inputs, out)
            out = out if changed is None else changed
        return out

    def _mask(self, messages: Tensor, targets: int) -> Tensor:
        if self._edge_mask is None:
            raise InputError("the layer is being explained, but has no edge mask")
        mask: Tensor = self._edge_mask.sigmoid() if self._apply_sigmoid else self._edge_mask
        if len(mask) != messages.size(self.node_dim):  # the layer has renewed its self loops
            mask = torch.cat([mask[self._loop_mask], mask.new_ones(targets)])
        return mask.view(-1, *[1] * self._row_axes(messages))

    register_propagate_forward_pre_hook = registering("propagate_pre")
    register_propagate_forward_hook = registering("propagate")
    register_message_forward_pre_hook = registering("message_pre")
    register_message_forward_hook = registering("message")
    register_aggregate_forward_pre_hook = registering("aggregate_pre")
    register_aggregate_forward_hook = registering("aggregate")
    register_message_and_aggregate_forward_pre_hook = registering(PRODUCT + "_pre")
    register_message_and_aggregate_forward_hook = registering(PRODUCT)
    register_edge_update_forward_pre_hook = registering("edge_updater_pre")
    register_edge_update_forward_hook = registering("edge_updater")


def adopt_base() -> None:
    """Importing PyG takes seconds, so that is left to the user."""
    base = getattr(sys.modules.get("torch_geometric.nn"), "MessagePassing", None)
    if base is not None and not issubclass(MessagePassing, base):
        MessagePassing.__bases__ = (base,)
