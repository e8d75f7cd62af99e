// Splits for data sets that come without one.
#pragma once

#include "vicinal/graph/dataset.hpp"

namespace vicinal {

inline constexpr double trained_fraction = 0.6;

/// Whether a task on edges is on that listed edge's relation.
bool is_predicted(const Dataset& data, Index edge);

/// Uniform in [0, 1) for each listed edge, by the ids of its ends alone, whichever way it runs.
std::vector<double> draws_of_pairs(const Dataset& data, std::uint64_t seed);

/// All edges between two nodes get one part: links 85 : 5 : 10, and labelled edges 60 : 20 : 20 by
/// those draws, so that a pair keeps its part as the table grows.
Tensor split_by_pairs(const Dataset& data, std::uint64_t seed);

/// Validation starts at the first of the `cuts`, and the test at the last. Without any, they start
/// after 70 and 85 per cent.
Tensor split_by_time(const Dataset& data, std::vector<double> cuts);

/// Of the nodes, edges or graphs that the split is of; empty if they have none.
const std::vector<double>& item_times(const Dataset& data);

}  // namespace vicinal
