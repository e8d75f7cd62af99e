"""A class of PyG's with its messages made lazy. All of PyG's own code still runs."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch

from vicinal.graph import Graph
from vicinal.torch._edges import Edges
from vicinal.torch._lazy.entry import restored_state, scoped, stored_state, tensors_in
from vicinal.torch._lazy.scope import running
from vicinal.torch._lazy.tokens import is_on, lazy_arguments, propagated, set_attribute, settled
from vicinal.torch._library import never_compiled
from vicinal.torch._relations import by_relations
from vicinal.torch._sparse import is_matrix
from vicinal.torch._sparse_products import SparseProducts, as_list
from vicinal.torch.distributed import Share


def taking_graphs(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A Graph or a Share becomes an edge_index. Its own weights count where they can."""
    parameters = [*inspect.signature(forward).parameters][1:]

    @wraps(forward)
    def wrapper(self: Any, *given: Any, **named: Any) -> Any:
        values = [*given, *named.values()]
        graphs = [it for it in values if isinstance(it, (Graph, Share))]
        if not graphs:
            return forward(self, *given, **named)
        like = [*tensors_in(values), *self.parameters()][0]
        edges = {id(it): Edges(it, like, None, None) for it in graphs}
        # A layer may do otherwise without edges, and all ranks must make the same exchanges.
        if any(isinstance(it, Share) and it._fewest_edges < 2 for it in graphs):
            turn_off()
        values = [
            edges[id(it)].edge_index() if isinstance(it, (Graph, Share)) else it for it in values
        ]
        arguments, named = values[: len(given)], dict(zip(named, values[len(given) :], strict=True))
        first = edges[id(graphs[0])]
        if first.has_stored_weights and "edge_weight" in parameters:
            place = parameters.index("edge_weight")
            if place < len(arguments) and arguments[place] is None:
                arguments[place] = first.listed()[1]
            elif place >= len(arguments) and named.get("edge_weight") is None:
                named["edge_weight"] = first.listed()[1]
        return forward(self, *arguments, **named)

    return wrapper


@never_compiled
def turn_off() -> None:
    if running.scope is not None:
        running.scope.is_off = True


def on_lazy_edges(method: Callable[..., Any], propagates: bool) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(self: Any, edge_index: Any, *arguments: Any, **named: Any) -> Any:
        names = self._user_args if propagates else self._edge_user_args
        if is_matrix(edge_index) and propagates and self.fuse and not self.explain and is_on(self):
            with SparseProducts():
                return method(self, edge_index, *arguments, **named)
        is_listable = is_matrix(edge_index) or hasattr(
            edge_index, "sparse_size"
        )  # or PyG's EdgeIndex
        if is_listable and is_on(self) and not arguments and "adj_t" not in names:
            edge_index, named = as_list(self, edge_index, names, named)
        edge_index, named = lazy_arguments(self, edge_index, names, named)
        result = method(self, edge_index, *arguments, **named)
        return propagated(self, result, named) if propagates else result

    return wrapper


def on_real_sums(update: Callable[..., Any]) -> Callable[..., Any]:
    """It may write over what the messages read."""

    @wraps(update)
    def wrapper(self: Any, inputs: Any, *arguments: Any, **named: Any) -> Any:
        return update(self, settled(inputs), *arguments, **named)

    return wrapper


def unpickled(original: type) -> Any:
    """Saved models name this function."""
    return object.__new__(fused_class(original))


@cache
def fused_class(original: Any) -> type:
    """It has the original's name, and pickles by that."""

    def calling(name: str) -> Callable[..., Any]:
        # PyG replaces `propagate` in the class when it first makes one.
        @wraps(getattr(original, name))
        def method(self: Any, *arguments: Any, **named: Any) -> Any:
            return getattr(original, name)(self, *arguments, **named)

        return method

    def as_original(self: Any) -> Any:
        copy = object.__new__(original)
        copy.__dict__.update((k, v) for k, v in vars(self).items() if k != "_outcome")
        return copy

    def general(self: Any, *arguments: Any, **named: Any) -> Any:
        return getattr(original, "_orig_propagate", original.propagate)(self, *arguments, **named)

    general.__name__ = "propagate"
    propagate = scoped(on_lazy_edges(calling("propagate"), True), False)
    members = {
        "__module__": original.__module__,
        "__qualname__": original.__qualname__,
        "__doc__": original.__doc__,
        "__reduce_ex__": lambda self, _: (
            unpickled,
            (original,),
            stored_state(self.__getstate__()),
        ),
        "__setstate__": lambda self, state: original.__setstate__(self, restored_state(state)),
        "__prepare_scriptable__": as_original,
        "_is_fused": True,
        "_set_jittable_templates": lambda self, *_: None,
        "forward": scoped(taking_graphs(by_relations(original))),
        "propagate": propagate,
        "edge_updater": scoped(on_lazy_edges(calling("edge_updater"), False), False),
        # An explained layer switches between these two.
        "_orig_propagate": scoped(on_lazy_edges(general, True), False),
        "_jinja_propagate": propagate,
    }
    if not original.update.__module__.startswith("torch_geometric"):
        members["update"] = on_real_sums(original.update)
    if original.__setattr__ is torch.nn.Module.__setattr__:
        members["__setattr__"] = set_attribute
    return type(original)(original.__name__, (original,), members)  # type: ignore[no-any-return]
