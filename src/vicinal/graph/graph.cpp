#include "vicinal/graph/graph.hpp"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/build_csr.hpp"
#include "vicinal/graph/parts.hpp"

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

Graph::Graph(Entries edges, Direction direction, Holders holders) : holders_(std::move(holders)) {
  edges.transpose();
  incoming_ = make_csr(holders_, std::move(edges), options_for(direction));
  offsets_ = whole_offsets(holders_, incoming_);
  if (direction == Direction::undirected) {
    outgoing_ = incoming_;
  } else if (holders_.are_several() || may_be_symmetric(incoming_)) {
    find_symmetry();
  }
}

Graph Graph::in_parts(const Holders& holders, Index nodes, const Edges& edges,
                      Direction direction) {
  if (!holders.are_several()) return {nodes, edges, direction};
  const ItemRange own = holders.part().of(std::ssize(edges.sources));
  Entries entries{nodes, nodes};
  // In blocks, since a wave that is sent takes whole ones.
  for (Index first = own.first; first < own.end; first += 1 << 16) {
    const auto block = [&](auto all) {
      return all.empty() ? all : all.subspan(first, std::min<Index>(own.end - first, 1 << 16));
    };
    entries.add({block(edges.sources), block(edges.targets), block(edges.weights)});
  }
  return {std::move(entries), direction, holders};
}

Graph::Graph(Csr incoming, Holders holders)
    : holders_(std::move(holders)),
      incoming_(checked(std::move(incoming))),
      offsets_(whole_offsets(holders_, incoming_)) {
  find_symmetry();
}

void Graph::find_symmetry() {
  if (holders_->sum(asymmetry_of(incoming_)) == 0) outgoing_ = incoming_;
}

Graph Graph::of_both_directions(Csr incoming, Csr outgoing, Holders holders) {
  Graph graph;
  graph.offsets_ = whole_offsets(holders, incoming);
  graph.holders_ = std::move(holders);
  graph.incoming_ = std::move(incoming);
  graph.outgoing_ = std::move(outgoing);
  return graph;
}

const Csr& Graph::incoming() const {
  require_whole(holders_);
  return incoming_;
}

Csr Graph::outgoing() const {
  require_whole(holders_);
  return held_outgoing();
}

Csr Graph::held_outgoing() const {
  return outgoing_.offsets ? outgoing_ : transpose(holders_, incoming_);
}

Graph Graph::with_outgoing() const {
  Graph graph = *this;
  graph.outgoing_ = held_outgoing();
  return graph;
}

Graph Graph::in_direction(Direction direction) const {
  if (direction == Direction::as_given) return *this;
  return {entries_of(checked(incoming_)), direction, holders_};
}

Graph Graph::without_weights() const {
  Graph graph = *this;
  graph.incoming_.values = graph.outgoing_.values = {};
  return graph;
}

Index degree_of(const Graph& graph, Index node) {
  const auto sources = graph.held_incoming().indices.span<const NodeId>();
  return graph.in_degree(node) + graph.holders()->sum(std::ranges::count(sources, node));
}

bool has_edge(const Graph& graph, NodeId node) {
  return graph.in_degree(node) > 0 || (!graph.symmetric() && degree_of(graph, node) > 0);
}

std::vector<std::uint8_t> nodes_with_edges(const Graph& graph) {
  const CsrView in = view_of(graph.held_incoming());
  std::vector<std::uint8_t> marks(graph.nodes());
  for (Index node = 0; node < graph.nodes(); ++node) {
    marks[node] = graph.in_degree(node) > 0 ? 1 : 0;
  }
  if (graph.symmetric() || std::ranges::count(marks, 0) == 0) return marks;
  parallel_blocks(graph.held_incoming().entries(), 1 << 16, [&](Index begin, Index end) {
    std::uint8_t* all = marks.data();
    for (const NodeId source : std::span(in.indices + begin, in.indices + end)) {
      const std::atomic_ref mark(all[source]);
      if (mark.load(std::memory_order_relaxed) == 0) mark.store(1, std::memory_order_relaxed);
    }
  });
  return combine_each(*graph.holders(), std::move(marks), std::bit_or());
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
