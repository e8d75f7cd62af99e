// What was done to the data before training, and so must be done before predicting.
#pragma once

#include <optional>

#include "vicinal/gnn/feature_scale.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/nn/architecture.hpp"

namespace vicinal {

struct Preparation {
  bool normalize_features = false;
  Direction direction = Direction::as_given;
  std::optional<Schema> schema = {};  ///< none for a model from PyG, or of format 1
  bool is_format_1 = false;
  FeatureScale scale = {};
  FeatureScale edge_scale = {};
  /// The nodes that the rows of the first weights belong to, where there were no features.
  std::optional<Nodes> embedded = {};
};

/// The options, with what they leave open as it was in training.
DatasetOptions reading_as_trained(DatasetOptions options, const Preparation& trained);

/// Gives what was read with those `options` the direction and the embeddings that the model knows.
/// Throws an InputError if it lacks the model's edge weights.
void conform(Dataset& data, const Preparation& trained, const Architecture& model,
             const ReadOptions& options);

/// A feature for each of the `known` nodes, which that node alone has. The first layer's weights
/// are then the nodes' embeddings. Any other node has no feature.
Features identity_features(const Nodes& nodes, const Nodes& known);

}  // namespace vicinal
