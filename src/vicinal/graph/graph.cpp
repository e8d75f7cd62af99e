#include "vicinal/graph/graph.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

CsrOptions options_for(Direction direction) {
  if (direction == Direction::as_given) return {};
  return {.mirror = true, .repeats = Repeats::largest};
}

Csr checked(Csr matrix) {
  if (matrix.rows != matrix.columns) {
    throw InputError(fmt::format("a graph's matrix must be square, but this one is {} by {}",
                                 matrix.rows, matrix.columns));
  }
  validate(matrix);
  return matrix;
}

}  // namespace

Graph::Graph(Index nodes, const Edges& edges, Direction direction)
    : Graph(make_csr(nodes, nodes, {edges.targets, edges.sources, edges.weights},
                     options_for(direction))) {}

Graph::Graph(Entries edges, Direction direction) {
  edges.transpose();
  incoming_ = make_csr(std::move(edges), options_for(direction));
  if (direction == Direction::undirected || is_symmetric(incoming_)) outgoing_ = incoming_;
}

Graph::Graph(Csr incoming) : incoming_(checked(std::move(incoming))) {
  if (is_symmetric(incoming_)) outgoing_ = incoming_;
}

Graph Graph::of_both_directions(Csr incoming, Csr outgoing) {
  Graph graph;
  graph.incoming_ = std::move(incoming);
  graph.outgoing_ = std::move(outgoing);
  return graph;
}

Graph Graph::in_direction(Direction direction) const {
  if (direction == Direction::as_given) return *this;
  const Tensor targets = entry_rows(incoming_);
  return {nodes(),
          {incoming_.indices.span<const NodeId>(), targets.span<const NodeId>(),
           incoming_.values.span<const float>()},
          direction};
}

Graph Graph::without_weights() const {
  Graph graph = *this;
  graph.incoming_.values = graph.outgoing_.values = {};
  return graph;
}

GraphStatistics statistics(const Graph& graph) {
  const CsrView in = view_of(graph.incoming());
  GraphStatistics found;
  std::vector<bool> touched(graph.nodes());
  for (Index node = 0; node < graph.nodes(); ++node) {
    found.max_in_degree = std::max(found.max_in_degree, in.length(node));
    if (in.length(node) > 0) touched[node] = true;
    for (Index e = in.offsets[node]; e < in.offsets[node + 1]; ++e) {
      found.self_loops += in.indices[e] == node ? 1 : 0;
      if (!graph.symmetric()) touched[in.indices[e]] = true;
    }
  }
  found.lone_nodes = std::count(touched.begin(), touched.end(), false);
  return found;
}

}  // namespace vicinal
