// A whole run of prediction: reading a data set as the model's was read, and applying it.
#pragma once

#include "vicinal/gnn/predict.hpp"
#include "vicinal/io/output_table.hpp"
#include "vicinal/runs/train.hpp"

namespace vicinal::runs {

/// From a checkpoint's file, or the folder that `train` wrote.
Checkpoint read_model(const Path& path);

struct PredictRequest {
  bool normalize_features = false;
  bool embeddings = false;
  std::string nodes;  ///< a list of those to predict, in place of all
  // For a model of links, one of these or the embeddings.
  std::string pairs;  ///< a table of those to score
  Index top = 0;      ///< candidates for each node
};

/// It is rank 0's alone.
struct Predicted {
  Report report = {};
  Index rows = 0;
  std::vector<OutputColumn> columns = {};  ///< ids, and what is predicted
  Tensor array = {};  ///< the numbers alone: probabilities, values, embeddings or scores
  Nodes names = {};   ///< of its rows, where they are nodes or graphs
};

/// On the session's job, which must have started.
Predicted predict(const PredictRequest& request, const Session& session,
                  const Checkpoint& checkpoint, const DatasetSource& source);

}  // namespace vicinal::runs
