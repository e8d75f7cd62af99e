#pragma once

#include <optional>
#include <string>

#include "vicinal/core/stopwatch.hpp"
#include "vicinal/gnn/resume.hpp"
#include "vicinal/io/lock.hpp"
#include "vicinal/runs/train.hpp"

namespace vicinal::runs {

/// The folder that `train` writes. Every process reads it, and the one that speaks writes it. Its
/// files change all together or not at all, and a run that --overwrite replaces waits in a folder
/// within it until the new one has ended well.
class RunFolder {
 public:
  /// Refuses, before any work, an --out whose files would be lost.
  static void check(const TrainRequest& request);

  /// What --resume would find.
  static std::optional<SavedRun> find_saved(const TrainRequest& request);

  RunFolder(const TrainRequest& request, const Session& session);

  Path model_path() const { return folder_ / model_file; }
  Path run_path() const;
  /// What it holds beside the model, for reports.
  std::string other_files() const;
  /// What --resume found, or null.
  const SavedRun* saved() const { return saved_ ? &*saved_ : nullptr; }

  bool is_due(Index epoch) const;
  /// The run, and the best model so far with its metrics. A failure is only a warning, since room
  /// may be made before the end; the last checkpoint stays.
  void write_checkpoint(const SavedRun& run, const Checkpoint& model, Metric metric);
  /// Throws if any of it cannot be written. The split is left out where that is null.
  void write_last(const std::optional<SavedRun>& run, const Checkpoint& model,
                  const TrainResult& result, const std::function<void(OutputFile&)>& write_split);

  /// Where the run that this one replaces is waiting, or an empty path.
  Path replaced_run() const;
  /// Once this one has ended well.
  void drop_replaced_run() const;
  /// Once it has failed: the replaced run takes its place again, and it moves to a folder within.
  void restore_replaced_run();

 private:
  using Writer = std::pair<const char*, std::function<void(OutputFile&)>>;

  void write(const std::vector<Writer>& writers);

  const Session& session_;
  Path folder_;
  Index every_;
  std::optional<WriteLock> lock_;
  std::optional<SavedRun> saved_;
  Stopwatch since_written_;
  double writing_seconds_ = 0;
  bool replaces_ = true;  ///< any earlier run, whose files are still in their place
  bool has_replaced_ = false;
  bool has_warned_ = false;
};

/// Whether a run can go on from there.
bool is_finite(const TrainState& state);

}  // namespace vicinal::runs
