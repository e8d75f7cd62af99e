"""Sparse matrices, whose rows are targets, as lists of edges."""

import torch
from torch import Tensor

from vicinal.torch._contents import ByContents, Reading

coalesced: ByContents[Tensor] = ByContents()


def merged(adj_t: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix with the same pattern and no repeats, and the values. While `adj_t` stays the same,
    that is the same tensor, and so keeps its plans."""
    if adj_t.layout not in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        raise TypeError(f"a sparse adj_t must be COO, CSR or CSC, not {adj_t.layout}")
    if adj_t.dim() != 2 or adj_t.dense_dim() != 0:
        raise TypeError(f"a sparse adj_t must be a matrix of numbers, not {list(adj_t.shape)}")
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
