// Turns a list of edges into compressed rows on the device where the list already lies.
#pragma once

#include <cstdint>

#include "vicinal/core/context.hpp"
#include "vicinal/graph/csr.hpp"

namespace vicinal {

/// Edges between two sets of nodes, which may be one. Each has a number: its place in the list.
struct EdgeList {
  Tensor sources;  ///< a contiguous vector of int32 or int64, on the context's device
  Tensor targets;  ///< likewise, of the same type
  Index source_count;
  Index target_count;
  /// Leaves out the self loops in the list, and gives each node of both sets one. Those are
  /// numbered on from the list's end.
  bool renews_loops = false;
};

/// Edges grouped by one end, and sorted by the other. Repeats are in the order of their numbers.
struct SortedEdges {
  Csr matrix;      ///< its offsets are on the host, and its indices on the device
  Tensor offsets;  ///< on the device
  Tensor numbers;  ///< int64, on the device: of each entry's edge
  Index count;     ///< of numbers that were given out, those of edges left out included
};

/// Row v lists the sources of v. Throws a RangeError that names an edge whose end is no node.
SortedEdges sort_by_target(Context& context, const EdgeList& edges);
SortedEdges transpose(Context& context, const SortedEdges& edges);

/// A hash of a contiguous tensor of four- or eight-byte elements, the same on every device.
std::uint64_t fingerprint(Context& context, const Tensor& tensor);

}  // namespace vicinal
