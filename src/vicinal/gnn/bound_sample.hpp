// A network's inputs on a sample, where it runs as it does on a whole graph.
#pragma once

#include "vicinal/gnn/stored_view.hpp"

namespace vicinal {

enum class FeatureUse : std::uint8_t {
  none,
  dropped,  ///< only dropout reads them, which can then gather them too
  any,
};

/// All that it binds is filled by the recording, and so again in each replay.
class BoundSample {
 public:
  /// Binds the network's graphs and masks, and those of the pruning, if there is one.
  BoundSample(const nn::Network& network, const StoredView& stored,
              std::shared_ptr<Recording> recording, Sample sample, Bindings blank,
              const ir::Pruning* pruning);

  Recording& recording() const { return *recording_; }
  const Sample& sample() const { return sample_; }
  Bindings& bindings() { return bindings_; }

  /// Ranks that update tables call it together, and each gets the rows that any names.
  void bind_features(FeatureUse use, bool has_gradients);
  /// A parameter or its moments. Of a table, only the rows that those features name.
  void bind_state(ir::Value value, const Tensor& whole);
  /// Each target reads the next `each` of these places.
  void bind_picker(ir::GraphRef graph, Index sources, const Tensor& places, Index targets,
                   Index each = 1);

  bool has_tables() const { return !named_rows_.empty(); }
  /// Once all are bound.
  void route_tables(const TableCache& cache);
  // These queue the copies of those rows: before a step, and after one that updates them.
  void take_table_rows() const;
  void put_table_rows() const;

 private:
  /// Each relation's edges from its start on.
  struct Grouped {
    DrawnEdges edges;
    std::vector<Index> starts;
    std::vector<NodeId> relations;  ///< of each place
  };

  Context& context() const { return recording_->context(); }
  Tensor constant(const std::vector<NodeId>& list) const;
  void bind_list(ir::GraphRef graph, const EdgeList& list);
  void bind_graph(const nn::Network::RelationInputs& inputs, const DrawnEdges& edges);
  void group_by_relation();
  void bind_pairs();
  void bind_mask(ir::Value mask, Index rows, Index first, Index end);
  void bind_pruning(const ir::Pruning& pruning);
  /// `relations` are those of the rows, if each has columns of its own.
  void bind_sparse(ir::Value input, const Tensor& nodes, const Tensor& relations,
                   std::optional<ir::Rows> named, bool has_gradients);

  const nn::Network* network_;
  const StoredView* stored_;
  std::shared_ptr<Recording> recording_;
  Sample sample_;
  Bindings bindings_;
  Grouped grouped_;
  std::map<int, Tensor> named_rows_;  ///< by the symbol of a table's rows
  std::vector<TableRows> table_rows_;
};

}  // namespace vicinal
