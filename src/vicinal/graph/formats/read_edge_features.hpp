// Features of edges: columns of the edges' table, or a file with a row for each listed edge.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// A cell that holds no number gives NaN, which only a model that reads it refuses.
void append_edge_features(const Row& row, const std::vector<Index>& columns,
                          std::vector<float>& to);

/// Adds them to a data set whose graph has just been read. `path` is empty if no file holds them
/// but, perhaps, the edges' own.
void read_edge_features(const Path& path, Reading& reading, Dataset& data);

/// Keeps those that were chosen or trained on, by name.
void choose_edge_features(Dataset& data, const ReadOptions& options);

}  // namespace vicinal
