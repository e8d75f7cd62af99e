// Label propagation under a limit on each cluster's load (Meyerhenke, Sanders and Schulz, 2014).
#pragma once

#include "vicinal/core/random.hpp"
#include "vicinal/graph/multilevel/level.hpp"

namespace vicinal::multilevel {

struct Clusters {
  std::vector<NodeId> of_nodes;
  Index count = 0;
};

/// All ranks call it together, and get the same.
Clusters find_clusters(const Level& level, Index most_load, RandomKey key);

}  // namespace vicinal::multilevel
