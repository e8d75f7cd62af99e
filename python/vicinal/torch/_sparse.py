"""Sparse matrices, whose rows are targets, as lists of edges."""

from typing import Any
from weakref import ref

import torch
from torch import Tensor

from vicinal.torch._contents import ByContents, Reading

coalesced: ByContents[Tensor] = ByContents()


def is_sparse_tensor(graph: object) -> bool:
    """Of the package torch_sparse."""
    return not isinstance(graph, Tensor) and hasattr(graph, "to_torch_sparse_csr_tensor")


converted: dict[int, tuple[object, Tensor]] = {}


def as_torch_matrix(graph: Any) -> Tensor:
    """A SparseTensor. While it lives, this is one tensor on its memory, and keeps its plans."""
    offsets, columns, values = graph.csr()
    known = converted[id(graph)][1] if id(graph) in converted else None
    is_same = known is not None and known.col_indices().data_ptr() == columns.data_ptr()
    if known is not None and is_same and (values is None or known.values().is_set_to(values)):
        return known
    ones = torch.ones(len(columns), device=columns.device) if values is None else values
    matrix = torch.sparse_csr_tensor(offsets, columns, ones, graph.sizes())
    if not matrix.requires_grad:
        key = id(graph)
        converted[key] = ref(graph, lambda _: converted.pop(key, None)), matrix
    return matrix


def merged(adj_t: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix with the same pattern and no repeats, and the values. While `adj_t` stays the same,
    that is the same tensor, and so keeps its plans."""
    if adj_t.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        raise TypeError(f"a sparse adj_t must be COO, CSR or CSC, not {adj_t.layout}")
    if adj_t.dim() != 2 + adj_t.dense_dim():
        raise TypeError(f"a sparse adj_t must be a matrix, not {list(adj_t.shape)}")
    matrix = adj_t
    if adj_t.layout == torch.sparse_coo and not adj_t.is_coalesced():
        reading = Reading(adj_t, [adj_t._indices(), adj_t._values()])
        matrix = coalesced.get(reading, lambda: adj_t.detach().coalesce())
    if adj_t.requires_grad:
        return matrix, (matrix if matrix is adj_t else adj_t.coalesce()).values()
    return matrix, matrix.values().detach()  # torch.compile fails on a view of a sparse tensor


def pattern_of(edges: Tensor) -> list[Tensor]:
    """The dense tensors that hold the ends of an edge_index's or a matrix's edges."""
    if edges.layout == torch.strided:
        return [edges]
    if edges.layout == torch.sparse_csr:
        return [edges.crow_indices(), edges.col_indices()]
    if edges.layout == torch.sparse_csc:
        return [edges.ccol_indices(), edges.row_indices()]
    return [edges._indices()]


def ends_of(edges: Tensor) -> Tensor:
    """Sources above targets."""
    if edges.layout == torch.strided:
        return edges
    if edges.layout == torch.sparse_coo:
        return edges._indices().flip(0)
    offsets, indices = pattern_of(edges)
    entries = torch.arange(len(indices), dtype=offsets.dtype, device=offsets.device)
    major = torch.searchsorted(offsets[1:].contiguous(), entries, right=True, out_int32=True)
    minor = indices.clamp(-1, 2**31 - 1).int()
    return torch.stack([minor, major] if edges.layout == torch.sparse_csr else [major, minor])
