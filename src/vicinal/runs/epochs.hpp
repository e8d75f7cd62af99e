// The epochs of `train` on one rank: showing them, keeping checkpoints, and stopping when asked.
#pragma once

#include <exception>
#include <functional>

#include "vicinal/runs/run_folder.hpp"

namespace vicinal::runs {

struct RunContext {
  const Session& session;
  RunFolder* folder;    ///< null without --out
  const SavedRun& run;  ///< without its state
  const std::function<Checkpoint(const Weights&)>& model_with;
  const std::function<void(const Epoch&)>& on_epoch;
};

/// But for the result, it is rank 0's alone.
struct Outcome {
  TrainResult result;
  std::optional<SavedRun> run = {};  ///< after the last epoch, if that is new and can be resumed
  std::string failure = {};          ///< that cut the run short
  std::exception_ptr thrown = {};    ///< by `on_epoch`
};

/// From where the folder's saved run stands, if it has one.
Outcome run_epochs(Trainer& trainer, const RunContext& context);

}  // namespace vicinal::runs
