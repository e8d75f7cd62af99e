// What was done to the data before training, and so must be done before predicting.
#pragma once

#include <optional>

#include "vicinal/gnn/carrying.hpp"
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
  bool reads_degrees = false;  ///< in place of features, where there are many graphs
  bool adds_reverses = true;   ///< of edges that have types
  Holdout holdout = {};
  std::vector<Preparation> types = {};  ///< the scale or the embedded nodes of each type

  bool has_embeddings() const {
    return embedded || std::ranges::any_of(types, &Preparation::has_embeddings);
  }
};

/// The options, with what they leave open as it was in training.
DatasetOptions reading_as_trained(DatasetOptions options, const Preparation& trained);

/// Gives what was read with those `options` the direction and the embeddings that the model knows.
/// Throws an InputError if it lacks the model's edge weights.
void conform(Dataset& data, const Preparation& trained, const Architecture& model,
             const ReadOptions& options);

/// Scales the edges' features, and makes those of nodes that have none or have types. A node with
/// an embedding has a feature that it alone has, so the first weights are the embeddings. Each type
/// has columns of its own.
void make_features(Dataset& data, const Preparation& preparation, const ReadObserver& observer);

}  // namespace vicinal
