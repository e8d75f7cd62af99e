// Deciding which rank owns which node. Every rank that runs these gets the same answer.
#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/halo/partition.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// The nodes in one line, as int32: community by community, with well-connected communities side by
/// side. Any number of equal stretches of it then cut few edges. It runs on the context's device if
/// the graph fits there, and gives the same line on any device.
Tensor community_line(Context& context, const Graph& graph);

/// Cuts the line into stretches that are balanced by edges and nodes alike. Without a line, the
/// stretches are ranges of ids.
Partition cut_evenly(const Graph& graph, const Tensor& line, int ranks);

/// Reads each node's rank, one to a line, as METIS writes them.
Partition read_partition(const Path& path, Index nodes, int ranks);

}  // namespace vicinal
