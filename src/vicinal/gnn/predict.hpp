#pragma once

#include "vicinal/gnn/accuracy.hpp"
#include "vicinal/gnn/device_features.hpp"
#include "vicinal/gnn/gcn.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// In host memory.
struct Prediction {
  Tensor probabilities;  ///< float32, nodes by classes
  Tensor labels;         ///< int32: each node's first likeliest class
  FeatureForm feature_form;
  Tuning tuning;
  Index rows_moved;  ///< by all ranks, in one aggregation
};

struct PredictOptions {
  Tuning tuning = {};
  std::optional<bool> stream_features = {};  ///< as in TrainOptions
};

/// All ranks call this together. Rank 0 gets every node's prediction, and the others none.
Prediction predict(const Gcn& model, const DatasetShare& data, const PredictOptions& options = {});

Accuracy score(const Prediction& prediction, const Tensor& labels, const Tensor& split);

/// Writes the columns node, label and probability, and commits the file.
void write_csv(OutputFile& file, const Prediction& prediction);

}  // namespace vicinal
