// How a model is to be trained, and each kind's usual way.
#pragma once

#include <cstdint>
#include <optional>

#include "vicinal/gnn/architecture.hpp"
#include "vicinal/gnn/metrics.hpp"
#include "vicinal/ops/adam/adam.hpp"
#include "vicinal/ops/precision.hpp"

namespace vicinal {

/// The defaults are a GCN's.
struct TrainOptions {
  Architecture model = {};  ///< without its widths, which follow from the next two and the data
  Index layers = 2;
  Index hidden = 16;  ///< to a head
  float dropout = 0.5;
  float attention_dropout = 0;
  AdamOptions adam = {};
  Index epochs = 200;
  Index patience = 0;  ///< epochs without a better one after which to stop; 0 for never
  std::optional<Metric> metric = {};  ///< that picks the best epoch; by default `suited_metric`
  std::optional<Index> positive_class = {};  ///< by default `usual_positive_class`
  std::vector<float> class_weights = {};     ///< in the loss, as in torch; empty if all are 1
  std::uint64_t seed = 0;
  Precision precision = Precision::fp32;
  Tuning tuning = {};
  /// Whether dense features stay on the host. By default they do if the device lacks the room.
  std::optional<bool> stream_features = {};
};

/// What a user asks for. The rest comes from the kind's recipe.
struct ModelRequest {
  ModelKind kind = ModelKind::gcn;
  std::optional<Index> layers = {};
  std::optional<Index> hidden = {};
  std::optional<Index> heads = {};
  std::optional<Index> hops = {};
  std::optional<float> epsilon = {};
  std::optional<float> alpha = {};
  std::optional<Reduce> aggregator = {};
  bool residual = false;
  Norm norm = Norm::none;
  std::optional<float> dropout = {};
  std::optional<float> attention_dropout = {};
  std::optional<double> rate = {};
  std::optional<double> weight_decay = {};
};

/// Throws an InputError that names any option that the kind does not have, or that is out of range.
TrainOptions recipe_for(const ModelRequest& request);

/// The options, if they can be trained with. Otherwise it throws an InputError.
TrainOptions validate(const TrainOptions& options);

Architecture architecture_of(const TrainOptions& options, Index features, Index outputs);

}  // namespace vicinal
