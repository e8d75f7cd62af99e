#pragma once

#include <span>
#include <vector>

#include "vicinal/graph/csr.hpp"
#include "vicinal/graph/holders.hpp"

namespace vicinal {

/// Edge e carries a message from `sources[e]` to `targets[e]`.
struct Edges {
  std::span<const NodeId> sources;
  std::span<const NodeId> targets;
  std::span<const float> weights = {};  ///< empty when every weight is 1
};

enum class Direction : std::uint8_t {
  as_given,    ///< repeats and self loops stay
  undirected,  ///< each edge gains its reverse; repeats merge into the one of largest weight
};

/// A directed graph in host memory. It never changes, and copies share its arrays. It may lie in
/// parts: see holders.hpp.
class Graph {
 public:
  Graph() : Graph(0, {}) {}
  Graph(Index nodes, const Edges& edges, Direction direction = Direction::as_given);
  /// Of a list that all the holders have, and that is known to be in range.
  static Graph in_parts(const Holders& holders, Index nodes, const Edges& edges,
                        Direction direction);
  /// Row v of `incoming` lists the sources of v.
  explicit Graph(Csr incoming, Holders holders = {});
  /// Entry (u, v) is the edge from u to v. Takes the caller's word that all are in range.
  Graph(Entries edges, Direction direction, Holders holders = {});
  /// Takes the caller's word that the two are valid and each other's transpose, and reads neither.
  /// A symmetric graph is given as one matrix twice.
  static Graph of_both_directions(Csr incoming, Csr outgoing, Holders holders = {});

  Graph in_direction(Direction direction) const;
  Graph without_weights() const;
  /// The same, which then need not be transposed again.
  Graph with_outgoing() const;

  Index nodes() const { return incoming_.rows; }
  Index edges() const { return offsets()[nodes()]; }
  bool weighted() const { return static_cast<bool>(incoming_.values); }
  /// Whether every edge has a reverse of the same weight.
  bool symmetric() const {
    return outgoing_.offsets.data<Index>() == incoming_.offsets.data<Index>();
  }

  /// Where each node's edges start among all that come in, and then the end.
  const Index* offsets() const { return offsets_.data<Index>(); }
  Index in_degree(Index node) const { return CsrView{offsets()}.length(node); }

  /// Not of a graph in parts, like the next.
  const Csr& incoming() const;
  /// Row u lists the targets of u. It is built anew, unless the graph is symmetric or was given it.
  Csr outgoing() const;

  const Holders& holders() const { return holders_; }
  /// The same two, in which the rows that others hold are empty.
  const Csr& held_incoming() const { return incoming_; }
  Csr held_outgoing() const;

 private:
  void find_symmetry();

  Holders holders_;
  Csr incoming_;
  Csr outgoing_;
  Tensor offsets_;
};

/// In and out. It takes a pass over the edges.
Index degree_of(const Graph& graph, Index node);
/// In or out.
bool has_edge(const Graph& graph, NodeId node);
/// The same of every node.
std::vector<std::uint8_t> nodes_with_edges(const Graph& graph);

struct GraphStatistics {
  Index self_loops = 0;
  Index lone_nodes = 0;  ///< without any edge, in or out
  Index max_in_degree = 0;
};

GraphStatistics statistics(const Graph& graph);

}  // namespace vicinal
