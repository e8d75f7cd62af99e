#pragma once

#include "vicinal/gnn/bound_network.hpp"

namespace vicinal {

struct Prediction {
  /// In host memory, a float32 row for each node, edge or graph: its logits, or its embedding.
  Tensor outputs;
  RunFacts facts;
};

struct PredictOptions {
  bool embeddings = false;  ///< in place of the logits
  Precision precision = Precision::fp32;
  Tuning tuning = {};
  std::optional<bool> stream_features = {};  ///< as in TrainOptions
  /// Distinct ones in place of all, for a rank that is alone. The outputs then have a row for each
  /// of these.
  std::optional<std::vector<NodeId>> nodes = {};
};

/// What the outputs have a row for. Of a model of links they are the nodes' embeddings.
Level level_of_outputs(const Architecture& model, bool embeddings);

/// All ranks call this together. Rank 0 gets every prediction, and the others none.
Prediction predict(const Model& model, std::span<const ViewShard> views,
                   const PredictOptions& options);
Prediction predict(const Model& model, const DatasetShard& data,
                   const PredictOptions& options = {});

}  // namespace vicinal
