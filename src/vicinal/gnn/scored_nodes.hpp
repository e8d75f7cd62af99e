#pragma once

#include <memory>

#include "vicinal/graph/share.hpp"
#include "vicinal/program/op_graph.hpp"

namespace vicinal {

/// The nodes of a share whose scores a trainer computes. Where few are in the split, as in the
/// largest graphs, a score for every node and class would be most of an epoch's time and memory.
/// The ranks of a job make all calls together.
class ScoredNodes {
 public:
  /// All of them.
  explicit ScoredNodes(GraphShare graph) : graph_(std::move(graph)) {}
  /// Only those in the split, if they are few. Activations are of `dtype`.
  ScoredNodes(const DatasetShare& data, DType dtype);

  /// Of the share's nodes.
  double share() const;
  /// Their rows of a host tensor, or of a value, that has one for each node of the share.
  Tensor pick(const Tensor& rows) const;
  Value pick(Value rows) const;
  /// Rank 0 gets what every rank picked, and the others nothing.
  Tensor collect(const Tensor& picked) const;

 private:
  GraphShare graph_;
  Tensor rows_;  ///< int32; absent for all
  std::shared_ptr<const ConstantFactor> picker_;
};

/// Whether so few of the nodes are in the split that the others get no scores.
constexpr bool scores_split_alone(Index in_split, Index nodes) {
  return 4 * in_split <= nodes;
}

}  // namespace vicinal
