#include "vicinal/graph/graph.hpp"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"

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

/// A few edges show most graphs not to be. The rows must be sorted.
bool may_be_symmetric(const Csr& matrix) {
  const CsrView rows = view_of(matrix);
  for (Index row = 0; row < matrix.rows; row += 1 + matrix.rows / 64) {
    if (rows.length(row) == 0) continue;
    const NodeId other = rows.indices[rows.offsets[row]];
    if (!std::binary_search(rows.indices + rows.offsets[other],
                            rows.indices + rows.offsets[other + 1], row)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Graph::Graph(Index nodes, const Edges& edges, Direction direction)
    : Graph(make_csr(nodes, nodes, {edges.targets, edges.sources, edges.weights},
                     options_for(direction))) {}

Graph::Graph(Entries edges, Direction direction) {
  edges.transpose();
  incoming_ = make_csr(std::move(edges), options_for(direction));
  if (direction == Direction::undirected ||
      (may_be_symmetric(incoming_) && is_symmetric(incoming_))) {
    outgoing_ = incoming_;
  }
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

bool has_edge(const Graph& graph, NodeId node) {
  const auto sources = graph.incoming().indices.span<const NodeId>();
  return view_of(graph.incoming()).length(node) > 0 ||
         (!graph.symmetric() && std::ranges::find(sources, node) != sources.end());
}

std::vector<std::uint8_t> nodes_with_edges(const Graph& graph) {
  const CsrView in = view_of(graph.incoming());
  std::vector<std::uint8_t> marks(graph.nodes());
  for (Index node = 0; node < graph.nodes(); ++node) marks[node] = in.length(node) > 0 ? 1 : 0;
  if (graph.symmetric() || std::ranges::count(marks, 0) == 0) return marks;
  parallel_blocks(graph.edges(), 1 << 16, [&](Index begin, Index end) {
    std::uint8_t* all = marks.data();
    for (const NodeId source : std::span(in.indices + begin, in.indices + end)) {
      const std::atomic_ref mark(all[source]);
      if (mark.load(std::memory_order_relaxed) == 0) mark.store(1, std::memory_order_relaxed);
    }
  });
  return marks;
}

GraphStatistics statistics(const Graph& graph) {
  const CsrView in = view_of(graph.incoming());
  GraphStatistics found{.lone_nodes = std::ranges::count(nodes_with_edges(graph), 0)};
  for (Index node = 0; node < graph.nodes(); ++node) {
    found.max_in_degree = std::max(found.max_in_degree, in.length(node));
  }
  std::atomic<Index> loops = 0;
  parallel_for(graph.nodes(), 4096, [&](Index node) {
    const std::span sources(in.indices + in.offsets[node], in.length(node));
    if (const Index count = std::ranges::count(sources, node); count > 0) loops += count;
  });
  found.self_loops = loops;
  return found;
}

}  // namespace vicinal
