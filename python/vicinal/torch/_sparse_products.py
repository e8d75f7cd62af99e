"""A sparse adj_t in a layer of PyG's: as a list of edges, or in its own products."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vicinal.errors import InputError
from vicinal.torch._lazy.call import name_of
from vicinal.torch._lazy.node import FLOATS
from vicinal.torch._lazy.scope import running
from vicinal.torch._sparse import ends_of, is_matrix, is_sparse_tensor
from vicinal.torch.functional import aggregate

TORCH_SPARSE = "torch._ops.torch_sparse.spmm_"


class SparseProducts(TorchFunctionMode):
    """While a layer's `message_and_aggregate` runs."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        name, x, weights, targets = name_of(function), None, None, None
        if name == "_sparse_mm" and not named:
            graph, x, reduce = arguments[0], arguments[1], arguments[2] if arguments[2:] else "sum"
        elif name in (TORCH_SPARSE + "sum", TORCH_SPARSE + "mean"):
            _, offsets, columns, weights, *_, x = arguments
            targets, reduce = len(offsets) - 1, name.removeprefix(TORCH_SPARSE)
            rows = torch.repeat_interleave(offsets.diff(), output_size=len(columns))
            graph = torch.stack([columns, rows])
        if x is None or x.layout != torch.strided or x.dim() != 2 or x.dtype not in FLOATS:
            return function(*arguments, **(named or {}))
        return aggregate(graph, x, reduce.removeprefix("a"), weights, targets)


def listed(graph: Any) -> tuple[Tensor, Any, Tensor | None]:
    """Its edge_index, its numbers of sources and targets, and its values."""
    if not is_matrix(graph):  # PyG's EdgeIndex
        return graph.as_tensor(), graph.sparse_size(), None
    if is_sparse_tensor(graph):
        targets, sources, values = graph.coo()
        return torch.stack([sources, targets]), graph.sparse_sizes()[::-1], values
    matrix = graph.coalesce() if graph.layout == torch.sparse_coo else graph
    return ends_of(matrix).long(), (graph.size(1), graph.size(0)), matrix.values()


def as_list(
    layer: Any, graph: Any, names: Sequence[str], named: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """An edge_index that means to `propagate` what this does, with its sizes and values."""
    if is_matrix(graph) and layer.flow != "source_to_target":
        raise InputError("flow='target_to_source' needs an edge_index or a Graph")
    # What `edge_updater` gave for this graph must meet the same list.
    scope = None if torch.compiler.is_dynamo_compiling() else running.scope
    known = {} if scope is None else scope.lists
    if id(graph) not in known:
        known[id(graph)] = graph, listed(graph)
    ends, size, values = known[id(graph)][1]
    named = named | {"size": named.get("size") or tuple(size)}
    for name in "edge_weight", "edge_attr", "edge_type":
        if name in names and values is not None:
            if named.get(name) is None and (name != "edge_attr" or values.dim() > 1):
                named[name] = values
            break
    return ends, named
