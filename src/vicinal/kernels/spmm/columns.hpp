// The strategy for graphs with no good cut, after CAGNET's and NeutronTP's. Consecutive ranks form
// groups. Each member holds all of its group's edges, and reduces one slice of the columns over
// them. With one group, no more than a rank's own rows travel each way, whatever the graph.
#pragma once

#include "vicinal/kernels/spmm/halo.hpp"

namespace vicinal {

/// The words in each of so many slices of a row.
inline Index slice_words(Index words, int slices) {
  return scratch_stride(ceil_div(words, slices));
}

class ColumnSpmm final : public SpmmPlan {
 public:
  /// All ranks make theirs together. The tuning must name the slices and the pieces.
  ColumnSpmm(const ShardEdges& edges, const Tuning& tuning, Omit omit = Omit::nothing);

  Tuning tuning(Index width) const override;
  const Tensor& indices() const override { return indices_; }
  Tensor as_weights(Tensor of_entries) const override;
  Index rows_moved() const override;
  Index window_bytes(RowSize size) const override;
  Index workspace_bytes(RowSize size) const override;
  void run(const Spmm& spmm, const Storage& workspace) const override;

 private:
  Communicator& ranks() const { return edges_.halo->communicator(); }
  int own_slice() const { return ranks().rank() % slices_; }
  int first_member() const { return ranks().rank() - own_slice(); }
  RowSize slice_of(RowSize size) const;

  /// What `of(member)` gives on each member for this rank, one after another.
  template <class Of>
  auto from_members(const Of& of) const;
  /// The same of a value for each entry, in the order of the group's entries here.
  template <class T, class Of>
  std::vector<T> of_group_entries(const Of& of) const;
  /// Its input has a row for each slice of each of the rank's rows.
  ShardEdges group_edges() const;
  /// Its output has likewise, and names the member's row that holds that slice's totals.
  ShardEdges returning_edges(Index group_rows) const;

  ShardEdges edges_;
  int slices_;
  Tensor indices_;
  std::vector<NodeId> order_;  ///< in which this rank's rows lie among its group's
  /// Powers of two that keep a sum within 16-bit range on its way back, and their inverses.
  Tensor shrinks_;
  Tensor grows_;
  std::unique_ptr<const HaloSpmm> reduce_;
  std::unique_ptr<const HaloSpmm> bring_back_;
  std::unique_ptr<const LocalSpmm> finish_;
};

}  // namespace vicinal
