#pragma once

#include <array>
#include <vector>

#include "vicinal/gnn/balance.hpp"
#include "vicinal/gnn/options.hpp"
#include "vicinal/nn/training.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal {

/// Whether so few of the nodes are in the split that the others get no logits.
constexpr bool scores_split_alone(Index in_split, Index nodes) {
  return 4 * in_split <= nodes;
}

/// All but what depends on the split.
nn::TrainingForm training_form(const TrainOptions& options, Task task);

/// A data set's labels and split: what a model is trained on, and how good its logits are. The
/// ranks of a job make all calls together.
class Objective {
 public:
  /// Throws an InputError unless some nodes train, and each node in the split has fitting labels.
  Objective(const DatasetShard& data, const TrainOptions& options);

  const Readout& readout() const { return readout_; }
  const nn::TrainingForm& form() const { return form_; }
  /// Of this rank: those that get logits.
  Index scored_nodes() const { return split_.size(); }
  // On all ranks together.
  const ClassCounts& class_counts() const { return class_counts_; }
  Index size_of(Part part) const { return part_sizes_.at(static_cast<std::size_t>(part)); }

  /// Puts the targets on the device.
  void bind(const nn::Training& training, Bindings& bindings) const;
  /// After a run of the training's `scoring`. The task's usual metric is summed on the device, and
  /// the others take all logits to the host.
  std::vector<Rating> rate(const std::vector<Metric>& metrics, const Executable& scoring) const;

 private:
  Tensor pick(const Tensor& rows) const;
  /// Rank 0 gets what every rank picked, and the others nothing.
  Tensor collect(const Tensor& picked) const;
  Quality usual_quality(const Executable& scoring) const;

  GraphShard graph_;
  std::array<Index, part_count> part_sizes_;
  ClassCounts class_counts_;
  nn::TrainingForm form_;
  Readout readout_;
  Tensor picked_rows_;  ///< int32; absent for all
  Tensor labels_;
  Tensor split_;
  Tensor row_weights_;
  Tensor units_;
  Index outputs_;
  float largest_unit_ = 1;
};

}  // namespace vicinal
