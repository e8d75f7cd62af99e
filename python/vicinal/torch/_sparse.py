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
    if adj_t.layout == torch.sparse_csr:
        pattern = [adj_t.crow_indices(), adj_t.col_indices()]
    elif adj_t.layout == torch.sparse_csc:
        pattern = [adj_t.ccol_indices(), adj_t.row_indices()]
    elif adj_t.layout == torch.sparse_coo:
        adj_t = adj_t.coalesce()
        pattern = [adj_t.indices()]
    else:
        raise TypeError(f"a sparse adj_t must be COO, CSR or CSC, not {adj_t.layout}")
    values = adj_t.values()
    known = matrices.get(adj_t)
    if known is None or not known[0].fits([*pattern, values.detach()], compiled=False):
        refuse_in_capture(adj_t.device)
        stamp = Stamp([*pattern, values.detach()], compiled=False)
        known = matrices.put(adj_t, (stamp, listed(adj_t.layout, pattern), values.detach()))
    return known[1], values if values.requires_grad else known[2]


def listed(layout: torch.layout, pattern: list[Tensor]) -> Tensor:
    if layout == torch.sparse_coo:
        return pattern[0].flip(0)
    offsets, indices = pattern
    entries = torch.arange(len(indices), dtype=offsets.dtype, device=offsets.device)
    major = torch.searchsorted(offsets[1:].contiguous(), entries, right=True, out_int32=True)
    minor = indices.clamp(-1, 2**31 - 1).int()
    return torch.stack([minor, major] if layout == torch.sparse_csr else [major, minor])
