// What a rank will hold, before anything is planned.
#pragma once

#include <vector>

#include "vicinal/graph/share.hpp"

namespace vicinal {

struct Workload {
  std::vector<Index> widths;  ///< of a GCN, from its features to its classes
  bool trains = false;
  bool drops = false;  ///< dropout makes a copy of dense features
};

struct MemoryEstimate {
  Index graph = 0;
  Index features = 0;  ///< dense, with the copies that the first layer makes
  Index activations = 0;
  Index halo = 0;
  Index weights = 0;
  Index workspace = 0;

  Index total() const { return graph + features + activations + halo + weights + workspace; }
};

/// Each layer aggregates at the narrower of its two widths.
Index widest_aggregation(const std::vector<Index>& widths);

MemoryEstimate estimate_memory(const ShareSize& share, bool symmetric, const Workload& workload);

}  // namespace vicinal
