// Turns a list of edges into scheduled rows on the device where the list already lies. The host
// waits once, for a few counts.
#pragma once

#include <vector>

#include "vicinal/core/recording.hpp"
#include "vicinal/ir/attributes.hpp"
#include "vicinal/kernels/spmm/local.hpp"

namespace vicinal {

/// Edges between two sets of nodes, which may be one. Each has a number: its place in the list.
struct EdgeList {
  /// Fewer edges lie in the cache in any order, and cost more to plan than to sum.
  static constexpr Index least_large = 1 << 18;

  Tensor sources;  ///< a contiguous vector of int32 or int64, on the context's device
  Tensor targets;  ///< likewise, of the same type
  Index source_count;
  Index target_count;
  /// Leaves out the self loops in the list, and gives each node of both sets one. Those are
  /// numbered on from the list's end.
  bool renews_loops = false;
  /// Whether the targets rise, and edges that end at no node come last. That spares a sort.
  bool is_by_target = false;
};

/// Edges grouped by one end, on the device. A large list's are then sorted by the other end; the
/// rest is in the order of their numbers.
struct SortedEdges {
  ScheduledMatrix matrix;
  Tensor offsets;
  Tensor numbers;  ///< int64: of each entry's edge
  Index count;     ///< of numbers that were given out, those of edges left out included
};

/// The edges by target, and unless the list is large, by source too. Throws a RangeError that names
/// an edge whose end is no node.
std::vector<SortedEdges> sort_edges(Context& context, const EdgeList& edges);

/// One side, in each replay. Edges that end at no node come last, where no row reaches them.
SortedEdges sort_padded(Recording& recording, const EdgeList& edges, End end);

SortedEdges transpose(Context& context, const SortedEdges& edges);

}  // namespace vicinal
