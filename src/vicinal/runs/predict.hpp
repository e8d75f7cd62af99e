// A whole run of prediction: reading a data set as the model's was read, and applying it.
#pragma once

#include "vicinal/gnn/predict.hpp"
#include "vicinal/runs/train.hpp"

namespace vicinal::runs {

/// From a checkpoint's file, or the folder that `train` wrote.
Checkpoint read_model(const Path& path);

struct PredictRequest {
  bool normalize_features = false;
  bool embeddings = false;
};

struct Predicted {
  Dataset data;
  Prediction prediction = {};  ///< of logits, before the checkpoint's readout
  Report devices = {};
};

/// On the session's job, which must have started.
Predicted predict(const PredictRequest& request, const Session& session,
                  const Checkpoint& checkpoint, const DatasetSource& source);

}  // namespace vicinal::runs
