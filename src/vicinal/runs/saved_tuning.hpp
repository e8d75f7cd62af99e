#pragma once

#include <string>

#include "vicinal/kernels/topology/adjacency.hpp"
#include "vicinal/runs/console.hpp"

namespace vicinal::runs {

/// What trials chose for this graph, job and width: now, or in an earlier run that saved it in
/// `file`. An empty `file` is the one in the user's cache. All ranks call it together.
Tuning tune_or_recall(const GraphShard& graph, const TopologyOptions& options,
                      const std::string& file, const Console& console);

/// The options that ask for this tuning, such as "--exchange direct --chunk 128".
std::string as_options(const Tuning& tuning);

}  // namespace vicinal::runs
