// Tuning by timed trials, for those who will trade repeatable choices for the last few per cent.
#pragma once

#include <functional>

#include "vicinal/kernels/topology/topology.hpp"

namespace vicinal {

/// The median time of `work`, which all ranks run together, on the slowest rank. Short work runs
/// several times to a sample, so that the timer's own cost does not count.
double measure_ms(Communicator& communicator, const Work& work, int samples = 7);

struct Trial {
  Tuning tuning;  ///< with every choice made
  double milliseconds;
  Index rows_moved;  ///< by all ranks
};

/// Plans and times one sum at `options.width`. All ranks call it together.
Trial run_trial(const GraphShard& graph, const TopologyOptions& options);

/// Starts from the cost model's choice, and tries each thing that the options leave open in turn.
/// All ranks call it together, and get the same.
Trial tune(const GraphShard& graph, const TopologyOptions& options);

}  // namespace vicinal
