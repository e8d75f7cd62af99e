// Exactly one self loop at each node: the last one given, or one of weight 1.
#pragma once

#include "vicinal/graph/csr.hpp"

namespace vicinal {

/// Rows that were sorted stay so. `nodes` are the rows' own columns, unless those are their
/// numbers.
Csr with_one_self_loop(const Csr& edges, std::span<const NodeId> nodes = {});

struct MissingLoops {
  Index count;  ///< less the repeated ones
  /// 1 for each row that has none, and else 0. Absent if a row has several.
  Tensor weights;
};

MissingLoops missing_loops(const Csr& edges);

}  // namespace vicinal
