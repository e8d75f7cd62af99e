// What a framework needs of a list's topology, where it brings its own weights with each call. A
// value for each edge lies in the order of the edges' ids, or in that of one end's entries.
#pragma once

#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/topology/topology.hpp"

namespace vicinal {

/// Each entry's source, and then each one's target, as a contiguous int32 matrix of two rows.
void write_ends(const Topology& topology, const Tensor& ends);

/// Ranks call it together.
void to_entries(const Topology& topology, End end, const Tensor& of_edges, float* of_entries);

/// Each entry's factor in a `mean`, or under `gcn` one over the roots of both ends' in-degrees.
void write_factors(const Topology& topology, End end, Reduce reduce, float* factors);

/// Its workspace comes from the context. Without weights it may use dense blocks, and then takes a
/// factor for each neighbour, which must never change.
void run(const Topology& topology, End end, Spmm spmm, const Tensor& neighbor_scales = {});

/// A tall GEMM needs aligned rows, and is worth a copy of those of an odd width.
void multiply_unpadded(Context& context, Matmul op);

}  // namespace vicinal
