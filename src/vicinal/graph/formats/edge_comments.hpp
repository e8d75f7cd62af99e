// What SNAP and KONECT declare in the comments above a list of edges.
#pragma once

#include <optional>

#include "vicinal/io/table.hpp"

namespace vicinal {

struct EdgeComments {
  bool is_undirected = false;
  bool is_konect = false;     ///< whose ids count from 1, and whose columns are fixed
  bool is_bipartite = false;  ///< with ids from 1 on each side
  bool is_weighted = false;
  std::optional<Index> edges = {};
  std::optional<Index> nodes = {};    ///< of the first side
  std::optional<Index> targets = {};  ///< the nodes of the second
};

EdgeComments read_edge_comments(const Table& table);

}  // namespace vicinal
