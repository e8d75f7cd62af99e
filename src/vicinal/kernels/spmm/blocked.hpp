// A sum whose dense blocks go to Hopper's tensor cores, and whose other entries are gathered.
#pragma once

#include <memory>

#include "vicinal/kernels/spmm/dense_blocks.hpp"
#include "vicinal/kernels/spmm/local.hpp"

namespace vicinal {

/// The blocks' part of a sum, for a band of its columns.
struct BlockProduct {
  const NodeId* order;
  const Panel* panels;
  Index panel_count;
  const DenseBlock* blocks;
  Scales scales;
  ConstAnyMatrix input;
  Matrix totals;
  std::uint16_t* split;  ///< room for the input's values, each as a sum of bfloat16 parts
  /// With these, the input is bfloat16, and they hold the scales of the columns.
  const WeightPair* weights = nullptr;
  const Index* first_pairs = nullptr;

  static constexpr int most_parts = 3;
  /// The columns that a block of threads takes.
  static Index slice_for(Index width) { return width <= 16 ? 16 : 64; }
};

/// Whether this device and tuning can use them, on a matrix of this size.
bool wants_dense_blocks(const Context& context, Index rows, Index entries, const Tuning& tuning);

/// The blocks for a square matrix, if they are wanted and pay.
std::optional<DenseBlocks> plan_dense_blocks(Context& context, const Csr& matrix,
                                             const Tuning& tuning);

/// Of a matrix without values, a Spmm's `weights` are those of the rest's entries, and its `scales`
/// those of the blocks'. Of one with values, they are the `packed_weights`, and the input is
/// bfloat16.
class BlockedSpmm final : public SpmmPlan {
 public:
  BlockedSpmm(Context& context, DenseBlocks host, const Tuning& tuning);

  Tuning tuning(Index width) const override { return rest_.tuning(width); }
  const Tensor& indices() const override { return rest_.indices(); }
  Tensor packed_weights(const Tensor& column_scales) const override;
  Index workspace_bytes(RowSize size) const override;
  void run(const Spmm& spmm, const Storage& workspace) const override;

 private:
  Index split_bytes(Index width) const;

  Context* context_;
  Tensor order_;
  Tensor panels_;
  Tensor blocks_;
  LocalSpmm rest_;
  Tensor first_pairs_;
  DenseBlocks with_values_;  ///< on the host; empty for a matrix without
};

namespace cuda {
void run(Context& context, const BlockProduct& product);
}  // namespace cuda

}  // namespace vicinal
