// Training and predicting as the commands do them, for the Python package too.
#pragma once

#include <functional>

#include "cli/commands.hpp"
#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/gnn/predict.hpp"

namespace vicinal::cli {

/// Reads a data set, or gives one that is in memory.
using DatasetSource = std::function<Dataset(const DatasetOptions&)>;

struct Trained {
  Report report = {};
  Checkpoint checkpoint = {};
};

/// Starts the session's job. `on_epoch` is called by rank 0, and may throw to end the run,
/// which is saved first.
Trained train(const TrainCommand& command, Session& session, const DatasetSource& source,
              const std::function<void(const Epoch&)>& on_epoch = {});

/// From a checkpoint's file, or the folder that `train` wrote.
Checkpoint read_model(const Path& path);

struct Predicted {
  Dataset data;
  Prediction prediction = {};  ///< of scores, before the checkpoint's readout
  Report devices = {};
};

/// On the session's job, which must have started.
Predicted predict(const PredictCommand& command, const Session& session,
                  const Checkpoint& checkpoint, const DatasetSource& source);

}  // namespace vicinal::cli
