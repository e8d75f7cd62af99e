// A model's function for samples of a view, with what it must know of the whole graph.
#pragma once

#include "vicinal/gnn/bound_network.hpp"
#include "vicinal/gnn/bound_sample.hpp"

namespace vicinal {

class SampleNetwork {
 public:
  /// The model must outlive it. The ranks of a job make theirs together.
  SampleNetwork(const Model& model, std::shared_ptr<StoredView> stored,
                const NetworkOptions& options);

  nn::Network& network() { return bound_.network(); }
  const nn::ModelTraits& traits() const { return bound_.traits(); }

  /// Its degrees, means and inputs: once the function is whole, and before it is bound. The ranks
  /// call it together.
  void read_whole_graph();
  /// With the parameters alone, but for tables.
  Bindings blank() const;
  /// Draws a sample, and binds the network to it. Each rank has seeds of its own.
  BoundSample bind(const std::shared_ptr<Recording>& recording, const Seeds& seeds,
                   const std::vector<Index>& fanouts, const ir::Pruning* pruning,
                   FeatureUse features);

 private:
  const Model* model_;
  std::shared_ptr<StoredView> stored_;
  bool has_gradients_;
  BoundNetwork bound_;
  std::vector<std::pair<ir::Value, RowStore>> degrees_;
  std::vector<std::pair<ir::Value, Tensor>> means_;
};

}  // namespace vicinal
