// Exact outputs for some nodes, hop by hop and in pieces that fit the device. The rows between two
// hops wait in host memory, and only those are computed that the nodes can reach.
#pragma once

#include "vicinal/gnn/subgraph.hpp"

namespace vicinal {

/// For a rank that is alone.
class Pieces {
 public:
  /// The model must outlive it. `nodes` rise.
  Pieces(const Model& model, const ViewShard& view, Precision precision, std::vector<NodeId> nodes,
         bool gives_embeddings = false);

  /// Of the model as it is now: a float32 row for each of the nodes, on the host.
  Tensor run();

 private:
  /// What is computed between one hop and the next.
  struct Stage {
    std::vector<NodeId> nodes = {};
    std::vector<ir::Value> given = {};  ///< by earlier stages
    std::vector<ir::Value> outputs = {};
    std::optional<ir::Pruning> pruning = {};
    std::optional<ir::Program> program = {};
    bool reads_features = false;
  };

  void find_cuts(int number);
  void compile(int number);
  void run_piece(int number, Index first, Index end);
  Tensor stored_rows(ir::Value value, const std::vector<NodeId>& nodes) const;

  ViewShard view_;
  SubgraphNetwork network_;
  std::array<Sampler, 2> samplers_;  ///< of no hop, and of one
  ir::Value wanted_;
  std::vector<int> hops_;
  std::vector<Stage> stages_;
  std::map<Index, Tensor> stored_;  ///< by a value's id, for the nodes of its stage
};

}  // namespace vicinal
