#pragma once

#include <optional>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/features.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/graph/labels.hpp"
#include "vicinal/graph/schema.hpp"
#include "vicinal/graph/split.hpp"

namespace vicinal {

/// Only the graph is always there.
struct Dataset {
  Graph graph;
  std::optional<Features> features = {};
  Tensor labels = {};  ///< as the task says
  Tensor split = {};   ///< a Part for each node
  Index classes = 0;   ///< or labels, or targets
  Task task = Task::classes;
  Nodes nodes = {};
  std::vector<std::string> class_names = {};  ///< empty where classes are numbers
  Tensor ordering = {};                       ///< `community_ordering`, if it was stored
  Direction direction = Direction::as_given;  ///< in which the edges were read, now or for storing
  Schema schema = {};
  /// Each node's row as it was read, in int32, where they have been sorted since.
  Tensor rows_as_read = {};
  /// A float32 row for each entry of the graph's incoming matrix.
  Tensor edge_features = {};
  /// For errors that are found after reading.
  Path graph_source = {};
  Path features_source = {};
  std::string why_no_labels = {};  ///< where they were optional, and could not be read
};

/// Throws an InputError if it has none.
inline const Features& features_of(const Dataset& dataset) {
  if (!dataset.features) throw InputError("the data set has no features; give each node some");
  return *dataset.features;
}

}  // namespace vicinal
