#pragma once

#include <optional>

#include "vicinal/gnn/bound_network.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/gnn/sampled_steps.hpp"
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
  Index step_count() const { return sampled_ ? sampled_->size() : std::ssize(steps_); }
  /// Null unless the steps are sampled.
  const SampledSteps* sampled() const { return sampled_.get(); }
  const StoredView* stored() const { return stored_.get(); }
  /// The first step. Its first result is the loss.
  const Executable& training() const { return sampled_ ? sampled_->planned_step() : steps_.at(0); }
  /// Inference on the first view that is scored.
  const Executable& scoring() const { return objective_->scoring(); }

  /// Queues all steps, in an order that is drawn for that epoch.
  void train(Index epoch);
  /// Of those: the mean over the training rows.
  float loss() const;

  bool scales_loss() const { return static_cast<bool>(loss_scale_); }
  LossScale loss_scale() const;
  /// These two take the parameters, the optimiser and the random state.
  TrainState state() const;
  void restore(const TrainState& state);

 private:
  /// The scoring, and the steps unless they are sampled.
  void compile(std::span<const ViewShard> views, const TrainOptions& options);
  /// For sampled steps. False if the whole graph does not fit beside them.
  bool try_to_compile(std::span<const ViewShard> views, const TrainOptions& options);
  void score_in_pieces(std::span<const ViewShard> views, Precision precision);
  void start_optimiser(const nn::Training& training, const nn::Network& network);
  OptimiserInputs optimiser_inputs(const nn::Training& training, const nn::Network& network) const;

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
  std::unique_ptr<SampledSteps> sampled_;  ///< in place of those two
  std::shared_ptr<StoredView> stored_;
  float sampled_loss_ = 0;
  RandomKey order_;
  RunFacts facts_;
};

}  // namespace vicinal
