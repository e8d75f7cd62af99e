// The column that --time-column names, and dates that a spreadsheet has saved as numbers.
#pragma once

#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// For each node, or edge or graph; NaN for one that has no row. Empty if the file is no table with
/// that column.
std::vector<double> read_times(const Path& path, Reading& reading);

/// Whether --date-columns names it.
bool has_serials(const Table& table, Index column, const ReadOptions& options);

/// Unless that option is given: numbers that may be such dates, by their range and their name.
void refuse_open_serials(const Table& table, Index column, const ReadOptions& options);

/// Those of --split-at.
std::vector<double> time_cuts(const ReadOptions& options);

}  // namespace vicinal
