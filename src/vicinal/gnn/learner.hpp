#pragma once

#include <optional>

#include "vicinal/gnn/bound_network.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/kernels/adam/adam.hpp"

namespace vicinal {

/// A model and its optimiser on one rank's device, with an epoch and its scoring compiled for them.
class Learner {
 public:
  Learner(const DatasetShard& data, const TrainOptions& options);

  Communicator& communicator() const { return *communicator_; }
  const Objective& objective() const { return objective_; }
  const Model& model() const { return model_; }
  const RunFacts& facts() const { return facts_; }
  /// One epoch's training. Its first result is the loss.
  const Executable& training() const { return executables_.front(); }
  /// Inference, and the sums of the task's usual metric.
  const Executable& scoring() const { return executables_.back(); }

  bool scales_loss() const { return static_cast<bool>(loss_scale_); }
  LossScale loss_scale() const;
  /// These two take the parameters, the optimiser and the random state.
  TrainState state() const;
  void restore(const TrainState& state);

 private:
  void bind_optimiser(const nn::Training& training, BoundNetwork& bound);

  SharedCommunicator communicator_;
  Objective objective_;
  Model model_;
  Tensor loss_scale_;  ///< a LossScale's floats, under fp16
  Tensor draws_;
  Tensor steps_;  ///< the same tensor, unless steps may be skipped
  std::vector<Tensor> means_;
  std::vector<Tensor> variances_;
  std::vector<Executable> executables_;
  RunFacts facts_;
};

}  // namespace vicinal
