// The factors and self loops that layers give a graph's edges, worked out on the host.
#pragma once

#include "vicinal/graph/share.hpp"

namespace vicinal {

/// One over each node's in-degree, or 0 where that is 0.
Tensor inverse_degrees(const GraphShare& graph);

/// Each entry's weight times `scale` at its column's node. Each rank gives that of its own nodes.
Tensor scale_columns(const ShareEdges& edges, const Tensor& scale);

/// The pattern with exactly one self loop in each row. Rows that were sorted stay so.
Csr with_one_self_loop(const Csr& edges);

/// PyG's gcn_norm. An edge's weight is divided by the square roots of the weighted in-degrees of
/// its ends. If loops are added, every node has exactly one: the last one given, or one of
/// weight 1.
class GcnNorm {
 public:
  /// Throws an InputError if a degree is negative.
  GcnNorm(const GraphShare& graph, bool adds_self_loops);

  /// Of the degrees.
  const Tensor& inverse_roots() const { return inverse_roots_; }
  /// Each node's self loop.
  const Tensor& self_factors() const { return self_factors_; }
  /// Each entry of the graph's incoming or outgoing matrix; 0 for self loops, counted above.
  Tensor edge_factors(const ShareEdges& edges) const;

 private:
  Tensor inverse_roots_;
  Tensor self_factors_;
};

}  // namespace vicinal
