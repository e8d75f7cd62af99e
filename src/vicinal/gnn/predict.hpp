#pragma once

#include "vicinal/gnn/accuracy.hpp"
#include "vicinal/gnn/gcn.hpp"
#include "vicinal/graph/features.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// In host memory.
struct Prediction {
  Tensor probabilities;  ///< float32, nodes by classes
  Tensor labels;         ///< int32: each node's first likeliest class
};

Prediction predict(Context& context, const Gcn& model, const Graph& graph,
                   const Features& features);

Accuracy score(const Prediction& prediction, const Tensor& labels, const Tensor& split);

/// Writes the columns node, label and probability, and commits the file.
void write_csv(OutputFile& file, const Prediction& prediction);

}  // namespace vicinal
