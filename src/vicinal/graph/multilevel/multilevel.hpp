// Multilevel partitioning: contract clusters until the graph is small, cut that, and refine the cut
// at each level on the way back.
#pragma once

#include "vicinal/graph/multilevel/level.hpp"

namespace vicinal::multilevel {

/// Each node's part, of so many whose loads are about equal. All ranks call it together, and get
/// the same.
std::vector<NodeId> find_parts(const Level& level, int count);

}  // namespace vicinal::multilevel
