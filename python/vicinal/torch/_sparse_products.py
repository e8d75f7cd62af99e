"""A sparse adj_t in a layer of PyG's: as a list of edges, or in its own products."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vicinal.torch._lazy.call import name_of
from vicinal.torch._lazy.node import FLOATS
from vicinal.torch._lazy.tensor import Lazy
from vicinal.torch._lazy.trace import ListTrace
from vicinal.torch._sparse import ends_of, is_sparse_tensor
from vicinal.torch.functional import aggregate

TORCH_SPARSE = "torch._ops.torch_sparse.spmm_"


class SparseProducts(TorchFunctionMode):
    """While a layer's `message_and_aggregate` runs."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        name, x = name_of(function), None
        if name == "_sparse_mm" and not named:
            adj_t, x, reduce = arguments[0], arguments[1], arguments[2] if arguments[2:] else "sum"
        elif name in (TORCH_SPARSE + "sum", TORCH_SPARSE + "mean"):
            _, offsets, columns, values, *_, x = arguments
            values = x.new_ones(len(columns)) if values is None else values
            size, reduce = (len(offsets) - 1, x.size(-2)), name.removeprefix(TORCH_SPARSE)
            adj_t = torch.sparse_csr_tensor(offsets, columns, values, size)
        if x is None or x.layout != torch.strided or x.dim() != 2 or x.dtype not in FLOATS:
            return function(*arguments, **(named or {}))
        return aggregate(adj_t, x, reduce.removeprefix("a"))


def as_list(
    layer: Any, graph: Any, names: Sequence[str], named: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """An edge_index that means to `propagate` what this does, with its sizes and values."""
    values: Tensor | None = None
    if isinstance(graph, Tensor) and graph.layout == torch.strided:
        ends, size = graph.as_tensor(), graph.sparse_size()  # type: ignore[attr-defined]
    elif layer.flow != "source_to_target":  # which PyG refuses
        return graph, named
    elif is_sparse_tensor(graph):
        targets, sources, values = graph.coo()
        ends, size = torch.stack([sources, targets]), graph.sparse_sizes()[::-1]
    else:
        matrix = graph.coalesce() if graph.layout == torch.sparse_coo else graph
        ends, size, values = ends_of(matrix).long(), (graph.size(1), graph.size(0)), matrix.values()
    named = named | {"size": named.get("size") or tuple(size)}
    for name in "edge_weight", "edge_attr", "edge_type":
        if name in names and values is not None:
            if named.get(name) is None and (name != "edge_attr" or values.dim() > 1):
                named[name] = values
            break
    # What `edge_updater` gave for this graph must meet the same list.
    for value in named.values():
        trace = value.owner if isinstance(value, Lazy) else None
        if isinstance(trace, ListTrace) and torch.equal(trace.edge_index, ends):
            return trace.edge_index, named
    return ends, named
