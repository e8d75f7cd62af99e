#pragma once

#include <array>
#include <vector>

#include "vicinal/gnn/balance.hpp"
#include "vicinal/gnn/recipe.hpp"
#include "vicinal/gnn/scored_nodes.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal {

/// A data set's labels and split on the device: the loss of a model's scores, and how good they
/// are. The ranks of a job make all calls together.
class Objective {
 public:
  /// Throws an InputError unless some nodes train, and each node in the split has fitting labels.
  explicit Objective(const DatasetShare& data) : Objective(data, ScoredNodes(data.graph), {}) {}
  /// For scores that have a row for these nodes alone.
  Objective(const DatasetShare& data, ScoredNodes scored, const TrainOptions& options);

  const ScoredNodes& scored() const { return scored_; }
  const Readout& readout() const { return readout_; }
  // On all ranks together.
  const ClassCounts& class_counts() const { return class_counts_; }
  Index size_of(Part part) const { return part_sizes_.at(static_cast<std::size_t>(part)); }

  /// Of a model's scores, what `loss` and `evidence` read: the scored rows, widened only if need
  /// be.
  Value pick(Value scores) const;
  Loss loss(Value scores) const;
  /// The outputs of a program that `rate` can read.
  std::vector<Value> evidence(Value scores) const;
  /// After a run of that program. The task's usual metric is summed on the device, and the others
  /// take all scores to the host.
  std::vector<Rating> rate(const std::vector<Metric>& metrics, const Program& program) const;

 private:
  Targets targets_in(OpGraph& graph) const;
  Quality usual_quality(const Program& program) const;

  GraphShare graph_;
  ScoredNodes scored_;
  std::array<Index, part_count> part_sizes_;
  ClassCounts class_counts_;
  Tensor host_labels_;
  Tensor host_split_;
  Readout readout_;
  Tensor labels_;
  Tensor split_;
  Tensor row_weights_;
  Tensor units_;
  float largest_unit_ = 1;
};

}  // namespace vicinal
