// A whole view's edges and features, from which samples are taken.
#pragma once

#include "vicinal/gnn/view_shard.hpp"
#include "vicinal/kernels/sample/sampler.hpp"

namespace vicinal {

/// What is left once steps and pieces have room to run.
Budget usual_budget(const Communicator& ranks);

/// Where samples find their rows.
struct Residences {
  Residence edges = Residence::device;
  Residence features = Residence::device;
  Index cached_rows = 0;  ///< of features that are not on the device
};

/// The ranks of a job make theirs together, and store their inputs together.
class StoredView {
 public:
  StoredView(const ViewShard& view, Budget budget);

  const ViewShard& view() const { return view_; }
  const Sampler& sampler() const { return sampler_; }
  Residences residences() const;
  /// Of some other host tensor.
  RowStore store(const Tensor& rows) { return {view_.data.graph.context(), rows, budget_}; }
  /// Those that the network reads, unless it has been called before.
  void store_inputs(const nn::Network& network);
  /// Likewise, after that: in so many bytes, or in what is left of the budget.
  void cache_features(std::optional<Index> bytes = {});
  /// For tables that have a row for each column of the features.
  TableCache cache_tables(std::vector<Tensor> tables, Index bytes) const;

  /// Absent if all are 1.
  Tensor weights(Recording& recording, const Tensor& entries) const {
    return weights_.take(recording, entries);
  }
  Tensor edge_features(Recording& recording, const Tensor& entries, DType dtype) const;
  /// Absent unless all lie there, in that type.
  Tensor features_on_device(DType dtype) const;
  Tensor dense_features(Recording& recording, const Tensor& nodes, DType dtype) const;
  /// The entries, as Sampler::entries_of gives them, and their values.
  std::pair<DrawnEdges, Tensor> sparse_features(Recording& recording, const Tensor& nodes) const;

 private:
  ViewShard view_;
  Budget budget_;
  Features features_;  ///< of all nodes
  Sampler sampler_;
  RowStore weights_;
  RowStore edge_features_;
  RowStore feature_values_;
  std::unique_ptr<const Sampler> feature_entries_;
  bool has_inputs_ = false;
  bool has_cache_ = false;
};

}  // namespace vicinal
