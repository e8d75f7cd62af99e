// Deciding which rank owns which node. Every rank that runs these gets the same answer.
#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/halo/partition.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// A node ordering, as int32: community by community, with well-connected communities side by side.
/// Any number of equal ranges of it then cut few edges. It runs on the context's device if the
/// graph fits there, and gives the same ordering on any device.
Tensor community_ordering(Context& context, const Graph& graph);

/// Cuts the ordering, or without one the ids, into ranges that balance edges and nodes alike.
Partition cut_evenly(const Graph& graph, const Tensor& ordering, int ranks);

/// Reads each node's rank, one to a line, as METIS writes them.
Partition read_partition(const Path& path, Index nodes, int ranks);

}  // namespace vicinal
