"""Sparse matrices as lists of edges."""

import torch
from torch import Tensor

from vicinal.torch._stamp import ByTensor, Stamp
from vicinal.torch._structure import refuse_in_capture

matrices: ByTensor[tuple[Stamp, Tensor, Tensor]] = ByTensor()


def edges_of_matrix(adj_t: Tensor) -> tuple[Tensor, Tensor]:
    """The edge_index and weights of a sparse matrix whose rows are targets. While it stays the same
    they are the same two tensors, and so keep their plans."""
    if adj_t.dim() != 2 or adj_t.dense_dim() != 0:
        raise TypeError(f"a sparse adj_t must be a matrix of numbers, not {list(adj_t.shape)}")
    parts = parts_of(adj_t)
    known = matrices.get(adj_t)
    if known is None or not known[0].fits(parts, compiled=False):
        refuse_in_capture(adj_t.device)
        *pattern, values = parts_of(merged(adj_t.detach()))
        known = Stamp(parts, compiled=False), listed(adj_t.layout, pattern), values
        matrices.put(adj_t, known)
    return known[1], merged(adj_t).values() if adj_t.requires_grad else known[2]


def parts_of(adj_t: Tensor) -> list[Tensor]:
    """The pattern, and then the values."""
    if adj_t.layout == torch.sparse_csr:
        return [adj_t.crow_indices(), adj_t.col_indices(), adj_t.values().detach()]
    if adj_t.layout == torch.sparse_csc:
        return [adj_t.ccol_indices(), adj_t.row_indices(), adj_t.values().detach()]
    if adj_t.layout == torch.sparse_coo:
        return [adj_t._indices(), adj_t._values()]
    raise TypeError(f"a sparse adj_t must be COO, CSR or CSC, not {adj_t.layout}")


def merged(adj_t: Tensor) -> Tensor:
    return adj_t.coalesce() if adj_t.layout == torch.sparse_coo else adj_t


def listed(layout: torch.layout, pattern: list[Tensor]) -> Tensor:
    if layout == torch.sparse_coo:
        return pattern[0].flip(0)
    offsets, indices = pattern
    entries = torch.arange(len(indices), dtype=offsets.dtype, device=offsets.device)
    major = torch.searchsorted(offsets[1:].contiguous(), entries, right=True, out_int32=True)
    minor = indices.clamp(-1, 2**31 - 1).int()
    return torch.stack([minor, major] if layout == torch.sparse_csr else [major, minor])
