// Learning on the whole graph.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "vicinal/core/context.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/gnn/options.hpp"
#include "vicinal/graph/dataset.hpp"

namespace vicinal {

struct DatasetShard;
class Learner;
class ViewShard;

/// Host tensors under PyG's names and in its shapes, as in a state_dict.
using Weights = std::map<std::string, Tensor>;
using LossScaleFloats = std::array<float, 4>;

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
  double evaluate_ms;       ///< median: forward without dropout, and the metric
  Index skipped_steps = 0;  ///< under fp16: those that overflowed, and were tried again
  std::optional<Decision> decision = {};  ///< between two classes, on the first rank
};

/// All that a run needs to go on from the end of an epoch. It is the same on every rank.
struct TrainState {
  Weights weights = {};
  Weights means = {};  ///< Adam's
  Weights variances = {};
  Index draws = 0;                  ///< of dropout masks: with the seed, the whole random state
  Index steps = 0;                  ///< that Adam took
  LossScaleFloats loss_scale = {};  ///< under fp16
  /// Only the next epoch's loss shows that an epoch's weights are valid. Until then a better epoch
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

  /// Up to the last valid epoch, or null if there was none.
  const TrainResult* so_far() const { return so_far_.get(); }

 private:
  std::shared_ptr<const TrainResult> so_far_;
};

/// A model, a data set on the device, and the programs that train and score the one on the other.
class Trainer {
 public:
  /// The data set needs features, labels and a split. The ranks of a job make all calls together,
  /// and hold the same model throughout.
  Trainer(const DatasetShard& data, const TrainOptions& options);
  /// For any task. It is no part of the public interface.
  Trainer(const std::vector<ViewShard>& views, const TrainOptions& options);
  Trainer(Context& context, const Dataset& data, const TrainOptions& options);

  /// Trains for one epoch and scores the result. Throws Diverged.
  Epoch run_epoch();
  /// Runs the epochs that are left, tells `on_epoch` of each, and leaves the model as after the
  /// best. Throws Diverged.
  TrainResult train(const std::function<void(const Epoch&)>& on_epoch = {});

  /// The model's logits as it is now, on the host: a float32 row for each node of any data set.
  Tensor predict(const Dataset& data) const;

  // For `on_epoch`.
  bool is_done() const;
  /// Makes this epoch the last.
  void stop() { is_stopped_ = true; }
  /// One rank may ask alone.
  TrainState state() const;

  /// Before `train`. Throws an InputError if the state is of another model.
  void restore(const TrainState& state);

  const Readout& readout() const;
  Metric metric() const { return metric_; }
  /// What runs on the device. It is no part of the public interface.
  const Learner& learner() const { return *learner_; }

 private:
  /// A copy of the parameters after an epoch.
  struct Snapshot {
    std::vector<Tensor> parameters;
    Index epoch = 0;
  };

  std::string advice() const;
  void accept_waiting();
  bool is_best(const Epoch& epoch) const;
  void advance();
  TrainResult conclude();

  Context* context_;
  TrainOptions options_;
  std::shared_ptr<Learner> learner_;
  Metric metric_;
  Index epochs_run_ = 0;
  std::vector<Epoch> history_;
  Snapshot best_;
  Snapshot waiting_;
  bool is_stopped_ = false;
};

}  // namespace vicinal
