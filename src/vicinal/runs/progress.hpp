#pragma once

#include "vicinal/core/stopwatch.hpp"
#include "vicinal/gnn/trainer.hpp"
#include "vicinal/runs/console.hpp"

namespace vicinal::runs {

/// The status behind a bar that takes the room left. A line that wrapped could not be redrawn.
std::string with_bar(const Console& console, const std::string& status, Index done, Index total);

/// Training's progress: a bar on a terminal, and plain lines elsewhere.
class Progress {
 public:
  /// `done` epochs ran before.
  Progress(Console console, Index done, Index epochs, Metric metric);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the bar's line, so that a summary or an error starts on its own.
  ~Progress();

  void show(const Epoch& epoch);

 private:
  bool is_due(Index epoch) const;

  Console console_;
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
  explicit ReadProgress(Console console) : console_(std::move(console)) {}

  void operator()(const Path& path, double fraction);

 private:
  Console console_;
  Path path_;
  double shown_fraction_ = 0;
  Stopwatch since_shown_;
};

}  // namespace vicinal::runs
