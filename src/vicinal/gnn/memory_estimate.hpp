// What a rank will hold, before anything is planned.
#pragma once

#include "vicinal/gnn/architecture.hpp"
#include "vicinal/graph/labels.hpp"

namespace vicinal {

struct Workload {
  Architecture model;
  bool trains = false;
  bool drops = false;  ///< dropout makes a copy of dense features
  DType dtype = DType::float32;
  double share_scored = 1;  ///< of the nodes: see ScoredNodes
  Task task = Task::classes;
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

MemoryEstimate estimate_memory(const ShareSize& share, bool symmetric, const Workload& workload);

}  // namespace vicinal
