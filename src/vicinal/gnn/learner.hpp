#pragma once

#include <optional>

#include "vicinal/gnn/bound_network.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/kernels/adam/adam.hpp"

namespace vicinal {

/// A model and its optimiser on one rank's device, with an epoch and its scoring compiled for them.
class Learner {
 public:
  Learner(std::span<const ViewShard> views, const TrainOptions& options);

  Communicator& communicator() const { return *communicator_; }
  const Objective& objective() const { return *objective_; }
  const Model& model() const { return model_; }
  const RunFacts& facts() const { return facts_; }
  /// For each mini-batch, or one for the whole graph. Its first result is the loss.
  const std::vector<Executable>& steps() const { return steps_; }
  const Executable& training() const { return steps_.front(); }
  /// Inference on the first view that is scored.
  const Executable& scoring() const { return objective_->scoring(); }

  /// Queues all steps, in an order that is drawn for that epoch.
  void train(Index epoch) const;
  /// Of those: the mean over the training rows.
  float loss() const;

  bool scales_loss() const { return static_cast<bool>(loss_scale_); }
  LossScale loss_scale() const;
  /// These two take the parameters, the optimiser and the random state.
  TrainState state() const;
  void restore(const TrainState& state);

 private:
  void start_optimiser(const nn::Training& training, const nn::Network& network);
  void bind_optimiser(const nn::Training& training, const nn::Network& network,
                      Bindings& bindings) const;

  SharedCommunicator communicator_;
  std::unique_ptr<Objective> objective_;
  Model model_;
  Tensor loss_scale_;  ///< a LossScale's floats, under fp16
  Tensor draws_;
  Tensor taken_;  ///< the same tensor, unless steps may be skipped
  std::vector<Tensor> means_;
  std::vector<Tensor> variances_;
  std::vector<Executable> steps_;
  Tensor losses_;
  RandomKey order_;
  RunFacts facts_;
};

}  // namespace vicinal
