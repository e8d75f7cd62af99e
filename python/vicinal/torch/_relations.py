"""RGCNConv in three steps. PyG's makes a pass over all edges and all nodes for each relation."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vicinal.errors import InputError, NodeIdError
from vicinal.torch._aggregation import reduction_of
from vicinal.torch._contents import ByContents, Reading
from vicinal.torch._lazy.node import FLOATS
from vicinal.torch._lazy.tokens import INTEGERS, is_on
from vicinal.torch._library import PLAIN_TYPES
from vicinal.torch.functional import aggregate

STEPS = "forward", "message", "aggregate", "update"
HOOKS = "_propagate_forward", "_message_forward", "_aggregate_forward"


class Pairs(NamedTuple):
    """Each relation with each target that has an edge of it, relation by relation."""

    from_sources: Tensor  # an edge_index, as the next is
    to_targets: Tensor
    counts: list[int]

    @staticmethod
    def of(edge_index: Tensor, edge_type: Tensor, targets: int, relations: int) -> "Pairs":
        is_known = (edge_type >= 0) & (edge_type < relations)
        if not is_known.all():
            raise InputError(f"an edge_type is not from 0 to {relations - 1}")
        if ((edge_index[1] < 0) | (edge_index[1] >= targets)).any():
            raise NodeIdError(f"an edge ends at no node; there are {targets} targets")
        keys, pairs = torch.unique(edge_type.long() * targets + edge_index[1], return_inverse=True)
        sources = edge_index[0].clamp(-1, 2**31 - 1)
        places = torch.arange(len(keys), device=keys.device)
        return Pairs(
            torch.stack([sources.int(), pairs.int()]),
            torch.stack([places, keys % max(targets, 1)]).int(),
            torch.bincount(keys // max(targets, 1), minlength=relations).tolist(),
        )


known: ByContents[dict[tuple[int, int], Pairs]] = ByContents()


def is_plain(layer: Any, sources: Any, targets: Any, edge_index: Any, edge_type: Any) -> bool:
    if any(type(it) not in PLAIN_TYPES for it in (sources, targets, edge_index, edge_type)):
        return False
    is_list = edge_index.layout == torch.strided and edge_index.shape == (2, *edge_type.shape)
    has_hooks = any(it for name, it in vars(layer).items() if name.startswith(HOOKS))
    return (
        is_list
        and edge_type.dim() == 1
        and all(it.dtype in INTEGERS for it in (edge_index, edge_type))
        and all(it.dtype in FLOATS and it.dim() == 2 for it in (sources, targets))
        and layer.flow == "source_to_target"
        and reduction_of(layer.aggr_module) is not None
        and not (has_hooks or layer.explain)
    )


def relational(layer: Any, x: Tensor, at_targets: Tensor, edges: Tensor, types: Tensor) -> Tensor:
    sizes = len(at_targets), layer.num_relations
    by_sizes = known.get(Reading(types, [edges, types]), dict)
    if sizes not in by_sizes:
        with torch.inference_mode(False):
            by_sizes[sizes] = Pairs.of(edges, types, *sizes)
    pairs, weights = by_sizes[sizes], layer.weight
    if layer.num_bases is not None:
        weights = (layer.comp @ weights.flatten(1)).view(sizes[1], x.size(1), layer.out_channels)
    reduce = reduction_of(layer.aggr_module) or ""
    rows = aggregate(pairs.from_sources, x, reduce, None, sum(pairs.counts)).split(pairs.counts)
    matrices = [it if it.dim() == 2 else torch.block_diag(*it) for it in weights]
    mapped = torch.cat([own @ matrix for own, matrix in zip(rows, matrices, strict=True)])
    out = aggregate(pairs.to_targets, mapped, "sum", None, sizes[0])
    out = out.to(torch.promote_types(out.dtype, torch.get_default_dtype()))
    if layer.root is not None:
        out = out + at_targets @ layer.root
    return out if layer.bias is None else out + layer.bias


def by_relations(original: Any) -> Callable[..., Any]:
    """The class's `forward`, with a shorter way if its steps are RGCNConv's."""
    base = next((it for it in original.__mro__ if it.__name__ == "RGCNConv"), None)
    is_pygs = base is not None and base.__module__.startswith("torch_geometric")
    if not is_pygs or any(getattr(original, step) is not getattr(base, step) for step in STEPS):
        return original.forward  # type: ignore[no-any-return]

    @wraps(original.forward)
    def forward(self: Any, x: Any, edge_index: Any, edge_type: Any = None) -> Any:
        given = *(x if isinstance(x, tuple) else (x, x)), edge_index, edge_type
        if torch.compiler.is_dynamo_compiling() or not is_on(self) or not is_plain(self, *given):
            return original.forward(self, x, edge_index, edge_type)
        self._outcome.saved_bytes += edge_type.size(0) * given[0][:1].nbytes
        return relational(self, *given)

    return forward
