// Exact outputs for some nodes or edges, hop by hop and in pieces that fit the device. The rows
// between two hops wait in host memory, and only those are computed that the outputs can reach.
#pragma once

#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/sample_network.hpp"

namespace vicinal {

/// Whether a few of its widest rows for each node are more than a rank's device has left. All ranks
/// get the same answer.
bool lacks_room_for_all(const GraphShard& graph, const Architecture& model, Precision precision);

/// The ranks of a job make theirs together. Each runs alone, on items of its own.
class Pieces {
 public:
  /// The model must outlive it. The items are nodes, or listed edges if the outputs are of those.
  Pieces(const Model& model, const std::shared_ptr<StoredView>& stored, Precision precision,
         std::vector<NodeId> items, bool gives_embeddings = false);

  /// Of the model as it is now: a float32 row for each item, on the host.
  Tensor run() { return run(available_host_bytes() / 2 / view_.data.graph.communicator().size()); }
  /// The items go in groups whose waiting rows take at most so many bytes, or else one by one.
  Tensor run(Index host_bytes);

 private:
  /// What is computed between one hop and the next, or by the head of labelled edges.
  struct Stage {
    std::vector<NodeId> items = {};     ///< which rise, unless it is the last
    std::vector<ir::Value> given = {};  ///< by earlier stages
    std::vector<ir::Value> outputs = {};
    std::optional<ir::Pruning> pruning = {};
    std::optional<ir::Program> program = {};
    bool reads_features = false;
  };

  bool is_head(int number) const {
    return wanted_.rows() != nodes_ && number + 1 == std::ssize(stages_);
  }
  void find_cuts(int number);
  void compile(int number);
  /// Finds each stage's items, and gives the bytes of their rows.
  Index reach_from(std::span<const NodeId> items);
  Tensor run_stages();
  void run_piece(int number, Index first, Index end);
  /// On the rows of those nodes that earlier stages gave.
  void run_program(const Stage& stage, Bindings& bindings, const Tensor& nodes, Index first);
  Bindings bind_head(const std::vector<NodeId>& edges);
  /// The sources, and then the targets.
  std::vector<NodeId> ends_of(const std::vector<NodeId>& edges) const;
  Tensor stored_rows(ir::Value value, const Tensor& nodes) const;

  ViewShard view_;
  SampleNetwork network_;
  std::vector<NodeId> items_;
  ir::Rows nodes_;
  ir::Value wanted_;
  std::vector<int> hops_;
  std::vector<Stage> stages_;
  std::map<Index, Tensor> stored_;  ///< by a value's id, for the items of its stage
};

}  // namespace vicinal
