// The part of a view around some seeds, on which a network runs as it does on a whole graph.
#pragma once

#include "vicinal/gnn/bound_network.hpp"
#include "vicinal/gnn/reach.hpp"
#include "vicinal/graph/sampler.hpp"

namespace vicinal {

/// In host memory. Its nodes keep the order of their ids.
struct Subgraph {
  std::vector<NodeId> nodes;
  View view;
  std::vector<std::vector<NodeId>> levels;  ///< the rows within each number of hops, but the last
};

class SubgraphNetwork {
 public:
  /// The model must outlive it. The ranks of a job make theirs together.
  SubgraphNetwork(const Model& model, const ViewShard& view, const NetworkOptions& options);

  nn::Network& network() { return bound_.network(); }
  const nn::ModelTraits& traits() const { return bound_.traits(); }
  Sampler sampler(const std::vector<Index>& fanouts) const;

  /// Any thread may call this.
  Subgraph subgraph_of(const Sample& sample, bool has_features = true) const;
  /// All that the network has asked for so far, and the graphs of that pruning, if there is one.
  /// The ranks call it together, each with a subgraph of its own.
  Bindings bind(const Subgraph& subgraph, const ir::Pruning* pruning);

 private:
  Csr edges_of(const Sample& sample, const std::vector<NodeId>& order,
               std::vector<Index>& entries) const;
  Features features_at(const std::vector<NodeId>& nodes) const;
  void measure_whole_graph();
  void bind_masks(const Subgraph& subgraph, Bindings& bindings);

  ViewShard view_;
  bool is_sampled_;
  BoundNetwork bound_;
  Features features_;  ///< of all nodes
  bool is_measured_ = false;
  std::vector<std::pair<ir::Value, Tensor>> degrees_;  ///< on the host
  std::vector<std::pair<ir::Value, Tensor>> means_;    ///< on the device
};

}  // namespace vicinal
