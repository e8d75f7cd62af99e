// Formats that list their nodes and then their edges: Pajek, DIMACS, GML and GraphML.
#pragma once

#include <vector>

#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

struct ListedGraph {
  Index nodes = 0;
  NameIndex ids = {};      ///< empty where the nodes are numbered from 1
  StringList labels = {};  ///< what the nodes are called besides, in their order
  /// Places in the list of nodes.
  std::vector<NodeId> sources = {};
  std::vector<NodeId> targets = {};
  std::vector<float> weights = {};
  bool is_weighted = false;
  bool merges_repeats = false;  ///< where an undirected edge may be listed once or twice

  /// An undirected edge goes both ways, unless it is a loop.
  void add(NodeId source, NodeId target, std::optional<float> weight, bool is_directed);
};

ListedGraph read_pajek(const Path& path, const TextOptions& options);
ListedGraph read_dimacs(const Path& path, const TextOptions& options);
ListedGraph read_gml(const Path& path, const TextOptions& options);
ListedGraph read_graphml(const Path& path, const TextOptions& options);

/// By its first lines.
bool is_graphml(const Path& path);

/// Whether the first rows of a file, divided by blanks and without comments, are of that format.
bool starts_as_pajek(SampleRows rows);
bool starts_as_dimacs(SampleRows rows);
bool starts_as_gml(SampleRows rows);

/// What is known of the nodes must fit, and the file adds the rest. They go by their labels if each
/// has its own, and otherwise by their ids.
Graph place_listed_graph(const Path& path, ListedGraph listed, Reading& reading);

}  // namespace vicinal
