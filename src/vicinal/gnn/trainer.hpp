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
  /// The first that is best on validation, or the last if nothing is held out for that.
  Epoch best;
  std::vector<Rating> ratings;  ///< of that epoch, by the trainer's metric and then the others
  std::vector<Epoch> history;
  double epoch_ms;          ///< median: forward, loss, backward and update
  double evaluate_ms;       ///< median: forward without dropout, and counting
  Index skipped_steps = 0;  ///< under fp16: those that overflowed, and were tried again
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
  /// Runs the epochs, tells `on_epoch` of each, and leaves the model as after the best. Throws
  /// Diverged.
  TrainResult train(const std::function<void(const Epoch&)>& on_epoch = {});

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
  Program build_training();
  Program build_scoring();
  LossScale read_loss_scale() const;
  std::string advice() const;
  TrainResult conclude(std::vector<Epoch> history, const Epoch& best,
                       const std::vector<Tensor>& kept);

  Context* context_;
  TrainOptions options_;
  Objective objective_;
  Metric metric_;
  Model model_;
  DeviceFeatures features_;
  Propagation propagation_;
  Tensor ids_;
  Tensor loss_scale_;  ///< a LossScale's floats, under fp16
  Program training_;
  Program scoring_;
  Index epochs_run_ = 0;
};

}  // namespace vicinal
