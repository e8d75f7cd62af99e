// Features of edges: columns of the edges' table, or a file with a row for each listed edge.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

class EdgeFeatureColumns {
 public:
  EdgeFeatureColumns() = default;
  EdgeFeatureColumns(const Table& table, std::vector<Index> places);

  const std::vector<Index>& places() const { return places_; }
  /// A cell that holds no number, or one in another unit than its column's first, gives NaN. Only
  /// a model that reads it refuses that.
  void append(const Row& row, std::vector<float>& to) const;

 private:
  std::vector<Index> places_;
  std::vector<std::string> units_;
};

/// Adds them to a data set whose graph has just been read. `path` is empty if no file holds them
/// but, perhaps, the edges' own.
void read_edge_features(const Path& path, Reading& reading, Dataset& data);

/// Keeps those that were chosen or trained on, by name.
void choose_edge_features(Dataset& data, const ReadOptions& options);

}  // namespace vicinal
