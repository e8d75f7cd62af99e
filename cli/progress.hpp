#pragma once

#include "vicinal/core/stopwatch.hpp"
#include "vicinal/gnn/trainer.hpp"

namespace vicinal::cli {

/// The status behind a bar that takes the room left. A line that wrapped could not be redrawn.
std::string with_bar(const std::string& status, Index done, Index total);

/// Training's progress on standard error: a bar on a terminal, and plain lines elsewhere.
class Progress {
 public:
  /// `done` epochs ran before.
  Progress(Index done, Index epochs, Metric metric);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the bar's line, so that a summary or an error starts on its own.
  ~Progress();

  void show(const Epoch& epoch);

 private:
  bool is_due(Index epoch) const;

  Index done_;
  Index epochs_;
  Metric metric_;
  bool on_terminal_;
  bool shown_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

/// The same for files that take a while to read.
class ReadProgress {
 public:
  void operator()(const Path& path, double share);

 private:
  Path path_;
  double shown_share_ = 0;
  Stopwatch since_shown_;
};

}  // namespace vicinal::cli
