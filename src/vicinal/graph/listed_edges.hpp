// Edges as their table lists them, for what a matrix cannot say: types, times and labels.
#pragma once

#include <vector>

#include "vicinal/graph/graph.hpp"

namespace vicinal {

struct Dataset;

/// All but the ends may be empty.
struct ListedEdges {
  std::vector<NodeId> sources = {};
  std::vector<NodeId> targets = {};
  std::vector<float> weights = {};
  std::vector<NodeId> relations = {};
  std::vector<double> times = {};   ///< NaN for an edge that was always there
  std::vector<NodeId> places = {};  ///< as they were read, once they are sorted

  Index size() const { return std::ssize(sources); }
  NodeId relation(Index edge) const { return relations.empty() ? 0 : relations[edge]; }
  Edges view() const { return {sources, targets, weights}; }
  /// The same for an edge and its reverse.
  Index pair(Index edge) const {
    return Index{std::min(sources[edge], targets[edge])} << 32 |
           std::max(sources[edge], targets[edge]);
  }

  ListedEdges take(const std::vector<NodeId>& edges) const;
};

/// Those of all holders, in their order.
ListedEdges concatenate(const Holders& holders, const Entries& own);

/// In the order of the incoming matrix. Each holder gets all.
ListedEdges list_edges(const Graph& graph);

/// Throws an Error if it has none.
const ListedEdges& listed_of(const Dataset& data);

/// Keeps these of a data set's listed edges, in this order, with all that belongs to them.
void take_edges(Dataset& data, const std::vector<NodeId>& edges);

/// Into an order that no order of the rows or the columns of their table changes.
void sort_listed_edges(Dataset& data);

/// 0, 1, 2 and so on.
std::vector<NodeId> all_up_to(Index count);

}  // namespace vicinal
