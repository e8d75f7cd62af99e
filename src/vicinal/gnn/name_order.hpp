// Training goes by the names of nodes and columns, so that its draws and sums do not depend on the
// order of a table's rows and columns.
#pragma once

#include "vicinal/gnn/checkpoint.hpp"

namespace vicinal {

/// Their places, in the order of their names.
std::vector<Index> columns_by_name(const std::vector<FeatureColumn>& columns);

class ColumnOrder {
 public:
  /// By their names, where they have any. Until these two are called, all stays as it stands.
  void sort_labels(Dataset& data);
  /// The edges' features move now, and the nodes' as they are scaled.
  void sort_columns(Dataset& data);

  /// Where each feature goes; empty if none moves.
  const std::vector<NodeId>& feature_places() const { return feature_places_; }

  /// The features in their order; empty if none moves.
  std::vector<NodeId> features() const;
  /// A model that was trained on sorted columns, made to read and give them in the tables' order.
  Checkpoint unsorted(Checkpoint model) const;

 private:
  std::vector<NodeId> feature_places_;
  std::vector<NodeId> edge_feature_places_;
  std::vector<NodeId> label_places_;
};

}  // namespace vicinal
