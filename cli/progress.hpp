#pragma once

#include "vicinal/core/stopwatch.hpp"
#include "vicinal/gnn/trainer.hpp"

namespace vicinal::cli {

/// Training's progress on standard error: a bar on a terminal, and plain lines elsewhere.
class Progress {
 public:
  Progress(Index epochs, Metric metric);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the bar's line, so that a summary or an error starts on its own.
  ~Progress();

  void show(const Epoch& epoch);

 private:
  bool is_due(Index epoch) const;

  Index epochs_;
  Metric metric_;
  bool on_terminal_;
  bool shown_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace vicinal::cli
