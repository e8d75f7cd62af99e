// Node classification on the whole graph.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>

#include "vicinal/gnn/accuracy.hpp"
#include "vicinal/gnn/device_features.hpp"
#include "vicinal/gnn/gcn.hpp"
#include "vicinal/graph/share.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal {

inline constexpr Index most_layers = 1024;

struct TrainOptions {
  Index layers = 2;
  Index hidden = 16;
  float dropout = 0.5;
  AdamOptions adam = {};
  Index epochs = 200;
  std::uint64_t seed = 0;
  Tuning tuning = {};
  /// Whether dense features stay on the host. By default they do if the device lacks the room.
  std::optional<bool> stream_features = {};
};

/// The options, if they can be trained with. Otherwise it throws an InputError.
TrainOptions validate(const TrainOptions& options);

/// From the features to the classes.
std::vector<Index> widths_of(const TrainOptions& options, Index features, Index classes);

struct Epoch {
  Index number;  ///< from 1
  float loss;    ///< on the training nodes, with dropout, before the update
  Accuracy accuracy;
  double train_ms;
  double evaluate_ms;
};

struct TrainResult {
  Weights weights;  ///< after the best epoch
  /// The first with the highest validation accuracy, or the last if nothing is held out for that.
  Epoch best;
  Epoch last;
  double epoch_ms;     ///< median: forward, loss, backward and update
  double evaluate_ms;  ///< median: forward without dropout, and counting
};

/// A model, a data set on the device, and the programs that train and score the one on the other.
class Trainer {
 public:
  /// The data set needs features, labels and a split. The ranks of a job make all calls together,
  /// and hold the same model throughout.
  Trainer(const DatasetShare& data, const TrainOptions& options);
  Trainer(Context& context, const Dataset& data, const TrainOptions& options)
      : Trainer(share_of({context, data.graph}, data), options) {}

  /// Trains for one epoch and scores the result. Throws an Error if the loss is not finite.
  Epoch run_epoch();
  /// Runs all epochs, and tells `on_epoch` of each.
  TrainResult train(const std::function<void(const Epoch&)>& on_epoch = {});

  const Gcn& model() const { return model_; }
  FeatureForm feature_form() const { return features_.form(); }
  const AggregatePlan& plan() const { return *plan_; }
  /// One epoch's training. Its result is the loss.
  const Program& training() const { return training_; }
  /// Inference. Its result is the count of correct nodes in each part.
  const Program& scoring() const { return scoring_; }

 private:
  Program build_training();
  Program build_scoring();

  SharedCommunicator communicator_;
  Context* context_;
  TrainOptions options_;
  std::array<Index, part_count> part_sizes_;
  Gcn model_;
  DeviceFeatures features_;
  std::shared_ptr<const AggregatePlan> plan_;
  Tensor ids_;
  Tensor labels_;
  Tensor split_;
  Program training_;
  Program scoring_;
  Tensor host_loss_ = Tensor::host(DType::float32, {1, 1});
  Tensor host_counts_ = Tensor::host(DType::int64, {part_count});
  Index epochs_run_ = 0;
};

}  // namespace vicinal
