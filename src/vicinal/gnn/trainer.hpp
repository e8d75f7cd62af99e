// Learning from labelled nodes, on the whole graph.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/gnn/device_features.hpp"
#include "vicinal/gnn/model.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/gnn/recipe.hpp"

namespace vicinal {

struct Epoch {
  Index number;     ///< from 1
  float loss;       ///< on the training nodes, with dropout, before the update
  Quality quality;  ///< by the trainer's metric, after the update
  double train_ms;
  double evaluate_ms;
};

struct TrainResult {
  Weights weights;  ///< after the best epoch
  /// The first that is best on validation; or the last whose area under a curve is perfect, or the
  /// last of all if nothing is held out.
  Epoch best;
  std::vector<Rating> ratings;  ///< of that epoch, by the trainer's metric and then the others
  std::vector<Epoch> history;
  double epoch_ms;          ///< median: forward, loss, backward and update
  double evaluate_ms;       ///< median: forward without dropout, and counting
  Index skipped_steps = 0;  ///< under fp16: those that overflowed, and were tried again
};

/// All that a run needs to go on from the end of an epoch. It is the same on every rank.
struct TrainState {
  Weights weights = {};
  Weights means = {};  ///< Adam's
  Weights variances = {};
  Index draws = 0;  ///< of dropout masks: with the seed, the whole random state
  Index steps = 0;  ///< that Adam took
  LossScale loss_scale = {};
  /// Only the next epoch's loss shows that an epoch's weights are sound. Until then a better epoch
  /// waits. The number of either is 0 if there is none.
  Weights best = {};
  Weights waiting = {};
  Index best_epoch = 0;
  Index waiting_epoch = 0;
  std::vector<Epoch> history = {};
};

/// The loss or the weights stopped being finite.
class Diverged : public Error {
 public:
  explicit Diverged(const std::string& cause, std::shared_ptr<const TrainResult> so_far = {})
      : Error(cause), so_far_(std::move(so_far)) {}

  /// Up to the last sound epoch, or null if there was none.
  const TrainResult* so_far() const { return so_far_.get(); }

 private:
  std::shared_ptr<const TrainResult> so_far_;
};

/// A model, a data set on the device, and the programs that train and score the one on the other.
class Trainer {
 public:
  /// The data set needs features, labels and a split. The ranks of a job make all calls together,
  /// and hold the same model throughout.
  Trainer(const DatasetShare& data, const TrainOptions& options);
  Trainer(Context& context, const Dataset& data, const TrainOptions& options)
      : Trainer(share_of({context, data.graph}, data), options) {}

  /// Trains for one epoch and scores the result. Throws Diverged.
  Epoch run_epoch();
  /// Runs the epochs that are left, tells `on_epoch` of each, and leaves the model as after the
  /// best. Throws Diverged.
  TrainResult train(const std::function<void(const Epoch&)>& on_epoch = {});

  // For `on_epoch`.
  bool is_done() const;
  /// Makes this epoch the last.
  void stop() { is_stopped_ = true; }
  /// One rank may ask alone.
  TrainState state() const;

  /// Before `train`. Throws an InputError if the state is of another model.
  void restore(const TrainState& state);

  const Model& model() const { return model_; }
  const Readout& readout() const { return objective_.readout(); }
  Metric metric() const { return metric_; }
  FeatureForm feature_form() const { return features_.form(); }
  const Propagation& propagation() const { return propagation_; }
  /// One epoch's training. Its result is the loss.
  const Program& training() const { return training_; }
  /// Inference, and the sums of the task's usual metric.
  const Program& scoring() const { return scoring_; }

 private:
  /// A copy of the parameters after an epoch.
  struct Snapshot {
    std::vector<Tensor> parameters;
    Index epoch = 0;
  };

  Program build_training();
  Program build_scoring();
  LossScale read_loss_scale() const;
  std::string advice() const;
  void accept_waiting();
  bool is_best(const Epoch& epoch) const;
  void advance();
  TrainResult conclude();

  Context* context_;
  TrainOptions options_;
  Objective objective_;
  Metric metric_;
  Model model_;
  DeviceFeatures features_;
  Propagation propagation_;
  Tensor ids_;
  Tensor loss_scale_;  ///< a LossScale's floats, under fp16
  Tensor draws_;
  Tensor steps_;  ///< the same tensor, unless steps may be skipped
  std::vector<Tensor> means_;
  std::vector<Tensor> variances_;
  Program training_;
  Program scoring_;
  Index epochs_run_ = 0;
  std::vector<Epoch> history_;
  Snapshot best_;
  Snapshot waiting_;
  bool is_stopped_ = false;
};

}  // namespace vicinal
