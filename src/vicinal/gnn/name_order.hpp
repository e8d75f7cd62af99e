// Training goes by the names of nodes and columns, so that its draws and sums do not depend on the
// order of a table's rows and columns.
#pragma once

#include "vicinal/gnn/checkpoint.hpp"

namespace vicinal {

/// Named nodes move into the order of their names.
void sort_nodes_by_name(Dataset& data);

class ColumnOrder {
 public:
  /// As they stand.
  ColumnOrder() = default;
  /// By their names, where they have any.
  explicit ColumnOrder(const Dataset& data);

  /// Where each feature goes; empty if none moves.
  const std::vector<NodeId>& feature_places() const { return feature_places_; }

  /// The labels and the edge features.
  void sort_columns(Dataset& data) const;
  void sort_features(DatasetShard& shard) const;
  /// A model that was trained on sorted columns, made to read and give them in the tables' order.
  Checkpoint unsorted(Checkpoint model) const;

 private:
  std::vector<NodeId> feature_places_;
  std::vector<NodeId> edge_feature_places_;
  std::vector<NodeId> label_places_;
};

}  // namespace vicinal
