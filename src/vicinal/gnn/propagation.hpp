#pragma once

#include <memory>

#include "vicinal/gnn/architecture.hpp"
#include "vicinal/ops/attention/attention.hpp"

namespace vicinal {

/// The aggregation that a model's layers run, unless they attend.
AggregateOptions aggregation_of(const Architecture& model);

/// A graph, planned for the one way in which a model's layers pass rows along its edges.
struct Propagation {
  /// All ranks make theirs together.
  Propagation(const GraphShare& graph, const Architecture& model, const Tuning& wanted,
              bool backward);

  SharedCommunicator communicator;
  Index all_nodes;
  std::shared_ptr<const AggregatePlan> sums;
  std::shared_ptr<const AttentionPlan> attention;
  Tuning tuning;     ///< as it was completed, for the widest rows
  Index rows_moved;  ///< by all ranks, in one pass over the edges
};

}  // namespace vicinal
