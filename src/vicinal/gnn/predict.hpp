#pragma once

#include "vicinal/gnn/bound_network.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

struct Prediction {
  /// In host memory, a float32 row for each node: its logits, or its embedding.
  Tensor outputs;
  RunFacts facts;
};

struct PredictOptions {
  bool embeddings = false;  ///< in place of the logits
  Precision precision = Precision::fp32;
  Tuning tuning = {};
  std::optional<bool> stream_features = {};  ///< as in TrainOptions
};

/// All ranks call this together. Rank 0 gets every node's prediction, and the others none.
Prediction predict(const Model& model, const DatasetShard& data,
                   const PredictOptions& options = {});

// These write a row for each node, and commit the file.

/// The columns node, label, its probability, and probability_CLASS for each class.
void write_classes_csv(OutputFile& file, const Nodes& nodes, const Tensor& probabilities,
                       const std::vector<std::string>& class_names = {});
/// The columns node, labels (those more likely than not, between spaces), probability_0 and so on.
void write_labels_csv(OutputFile& file, const Nodes& nodes, const Tensor& probabilities);

}  // namespace vicinal
