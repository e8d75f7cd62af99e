// What a rank will hold, before anything is planned.
#pragma once

#include "vicinal/graph/shard.hpp"
#include "vicinal/nn/training.hpp"

namespace vicinal {

struct Workload {
  Architecture model;
  DType dtype = DType::float32;
  std::optional<nn::TrainingForm> training = {};  ///< none for inference
  Index scored_nodes = 0;                         ///< of the shard, if training is pruned
  /// Whether what the first layer does before any weight is done once for all epochs.
  bool has_constant_features = false;
};

/// Whether its sizes all follow from a shard's.
inline bool is_estimable(const Architecture& model) {
  return model.level == Level::nodes && model.relation_targets.empty() &&
         model.type->relations != Relations::by_pairs;
}

/// In bytes, on dense features: the program is compiled and placed, but nothing is allocated.
Index estimate_memory(const ShardSize& shard, bool symmetric, const Workload& workload);

}  // namespace vicinal
