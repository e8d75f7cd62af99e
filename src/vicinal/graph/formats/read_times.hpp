// The column that --time-column names: numbers, or dates as seconds.
#pragma once

#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// For each node, or edge or graph; NaN for one that has no row. Empty if the file is no table with
/// that column.
std::vector<double> read_times(const Path& path, Reading& reading);

/// Those of --split-at.
std::vector<double> time_cuts(const ReadOptions& options);

}  // namespace vicinal
