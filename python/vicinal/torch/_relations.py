"""RGCNConv in three steps. PyG's makes a pass over all edges and all nodes for each relation."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding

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
    """Each relation with each target that has an edge of it. They lie in blocks of one size and one
    relation, so that a single batched product maps them all."""

    from_sources: Tensor  # an edge_index, as the next is
    to_targets: Tensor
    relations: Tensor  # of each block
    block: int

    @staticmethod
    def of(edges: Tensor, types: Tensor, targets: int, relations: int, width: int) -> "Pairs":
        if ((types < 0) | (types >= relations) | (edges[1] < 0) | (edges[1] >= targets)).any():
            if ((types < 0) | (types >= relations)).any():
                raise InputError(f"an edge_type is not from 0 to {relations - 1}")
            raise NodeIdError(f"an edge ends at no node; there are {targets} targets")
        keys, pairs = torch.unique(types.long() * targets + edges[1], return_inverse=True)
        # Little of a block is padding, and its copy of a matrix is no larger than its rows.
        block = max(len(keys) // (16 * relations), width)
        own = keys // max(targets, 1)
        starts = torch.searchsorted(own, torch.arange(relations + 1, device=keys.device))
        blocks = (starts.diff() + (block - 1)) // block
        shifts = (blocks.cumsum(0) - blocks) * block - starts[:-1]
        places = torch.arange(len(keys), device=keys.device) + shifts[own]
        return Pairs(
            torch.stack([edges[0].clamp(-1, 2**31 - 1).int(), places.int()[pairs]]),
            torch.stack([places, keys - own * targets]).int(),
            torch.repeat_interleave(blocks),
            block,
        )


known: ByContents[dict[tuple[int, int, int], Pairs]] = ByContents()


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
    sizes = len(at_targets), layer.num_relations, max(x.size(1), 1)
    by_sizes = known.get(Reading(types, [edges, types]), dict)
    if sizes not in by_sizes:
        with torch.inference_mode(False):
            by_sizes[sizes] = Pairs.of(edges, types, *sizes)
    pairs, weights = by_sizes[sizes], layer.weight
    if layer.num_bases is not None:
        weights = (layer.comp @ weights.flatten(1)).view(sizes[1], x.size(1), layer.out_channels)
    reduce = reduction_of(layer.aggr_module) or ""
    blocks = len(pairs.relations), pairs.block
    rows = aggregate(pairs.from_sources, x, reduce, None, blocks[0] * blocks[1])
    # Unlike indexing, it has a quick gradient without atomics.
    matrices = embedding(pairs.relations, weights.flatten(1)).unflatten(1, weights.shape[1:])
    if weights.dim() == 3:
        mapped = torch.bmm(rows.unflatten(0, blocks), matrices)
    else:
        mapped = torch.einsum("brki,bkio->brko", rows.view(*blocks, *weights.shape[1:3]), matrices)
    out = aggregate(pairs.to_targets, mapped.flatten(2).flatten(0, 1), "sum", None, sizes[0])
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
