#pragma once

#include <optional>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/features.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/graph/labels.hpp"
#include "vicinal/graph/listed_edges.hpp"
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
  Direction direction = Direction::as_given;  ///< in which the edges were read, now or for storing
  Schema schema = {};
  /// Each node's row as it was read, in int32, where they have been sorted since.
  Tensor rows_as_read = {};
  /// A dense row for each listed edge; or without a list, for each entry of the incoming matrix,
  /// where it lies with that entry's holder.
  std::optional<Features> edge_features = {};

  Level level = Level::nodes;  ///< what the labels and the split are of
  /// There if the edges have types or times, or the task is on them. The graph then has them all,
  /// and those that carry messages are chosen from these.
  std::optional<ListedEdges> listed = {};
  std::vector<std::string> edge_ids = {};  ///< of those, as their table gives them, for predictions
  std::vector<NodeId> graph_of = {};       ///< each node's, where there are many
  Nodes graphs = {};
  std::vector<double> times = {};  ///< of the nodes or the graphs, if they are split by time
  /// The ids and features of each type of node. Here they follow each other, as TYPE:ID.
  std::vector<Dataset> types = {};
  Index splits = 1;  ///< that its file offers
  Index dropped_edges = 0;
  /// For errors that are found after reading.
  Path graph_source = {};
  Path features_source = {};
  std::string why_no_labels = {};  ///< where they were optional, and could not be read
};

inline constexpr char type_mark = ':';

/// The first node of each type, and then the end. Without types, all are of one.
inline std::vector<NodeId> type_starts(const Dataset& data) {
  std::vector<NodeId> starts{0};
  for (const Dataset& type : data.types) {
    starts.push_back(starts.back() + static_cast<NodeId>(type.graph.nodes()));
  }
  if (data.types.empty()) starts.push_back(static_cast<NodeId>(data.graph.nodes()));
  return starts;
}

/// Of the nodes, listed edges or graphs, as the level says.
inline Index count_items(const Dataset& data) {
  if (data.level == Level::graphs) return data.graphs.count.value_or(0);
  return data.level == Level::edges ? listed_of(data).size() : data.graph.nodes();
}

/// 0 if there are none.
inline Index width_of(const std::optional<Features>& features) {
  return features ? features->columns() : 0;
}

/// These throw an InputError if it has none.
inline const Features& edge_features_of(const Dataset& dataset) {
  if (!dataset.edge_features) throw InputError("the edges have no features; give each edge some");
  return *dataset.edge_features;
}

inline const Features& features_of(const Dataset& dataset) {
  if (!dataset.features) throw InputError("the data set has no features; give each node some");
  return *dataset.features;
}

}  // namespace vicinal
