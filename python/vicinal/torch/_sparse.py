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
    """The pattern of a SparseTensor. While that lives, this is one tensor, and keeps its plans."""
    offsets, columns, _ = graph.csr()
    key = id(graph)
    if key not in converted or not converted[key][1].col_indices().is_set_to(columns):
        ones = torch.ones(len(columns), device=columns.device)
        matrix = torch.sparse_csr_tensor(offsets, columns, ones, graph.sparse_sizes())
        converted[key] = ref(graph, lambda _: converted.pop(key, None)), matrix
    return converted[key][1]


def matrix_like(given: Any, ends: Tensor, values: Tensor, size: tuple[int, int]) -> Any:
    """An adj_t of the same kind. The size is of its sources and its targets."""
    if is_sparse_tensor(given):
        return type(given)(row=ends[1], col=ends[0], value=values, sparse_sizes=size[::-1])
    matrix = torch.sparse_coo_tensor(ends.flip(0), values, (*size[::-1], *values.shape[1:]))
    return matrix.coalesce().to_sparse(layout=given.layout)


def is_matrix(graph: object) -> bool:
    return graph.layout != torch.strided if isinstance(graph, Tensor) else is_sparse_tensor(graph)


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
