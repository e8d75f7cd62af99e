// The edges of a sample, which change with each replay of its recording.
#pragma once

#include "vicinal/kernels/topology/adjacency.hpp"

namespace vicinal {

/// An edge whose source or target is no node is padding.
struct PaddedEdges {
  std::shared_ptr<Recording> recording;
  EdgeList list;
  Tensor weights = {};
  Tensor loop_weights = {};  ///< of each node, for where the list's loops are renewed

  Index loops() const {
    return list.renews_loops ? std::min(list.source_count, list.target_count) : 0;
  }
  /// Between so many of the first nodes, if all such are among the first `edges`.
  PaddedEdges within(Index sources, Index targets, Index edges) const;
};

/// What it plans is added to the recording, so all must be planned before the first replay.
class PaddedAdjacency final : public Adjacency {
 public:
  PaddedAdjacency(PaddedEdges edges, End end);

  const Tensor& edge_ids() const { return sorted_.numbers; }
  Index entries() const override { return sorted_.count; }
  const HaloSpmm& passes() const override { return passes_; }
  /// On the device, and never of weights.
  Tensor degrees(bool is_weighted, const Tensor& added) const override;

 private:
  Tensor find_repeats() const override;
  Tensor weights() const override;

  PaddedEdges edges_;
  SortedEdges sorted_;
  HaloSpmm passes_;
};

}  // namespace vicinal
