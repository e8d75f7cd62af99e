// Moves nodes between parts to cut fewer edges, after Jet (Gilbert et al., 2024). Many move at
// once, and some at a loss, so it leaves local minima without a queue.
#pragma once

#include <compare>

#include "vicinal/graph/multilevel/level.hpp"

namespace vicinal::multilevel {

/// Less is better.
struct Score {
  Index overload = 0;
  Index cut = 0;

  auto operator<=>(const Score&) const = default;
};

struct Parts {
  std::vector<NodeId> of_nodes;
  Score score = {};
};

/// `limits` has the most load of each part. All ranks call it together, and get the same.
Parts refined(const Level& level, std::vector<NodeId> parts, std::vector<Index> limits);

}  // namespace vicinal::multilevel
