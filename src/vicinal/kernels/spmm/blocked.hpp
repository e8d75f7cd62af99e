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

  static constexpr int most_parts = 3;
  /// The columns that a block of threads takes.
  static Index slice_for(Index width) { return width <= 16 ? 16 : 64; }
};

/// Whether this device and tuning can use them, on a matrix of this size.
bool wants_dense_blocks(const Context& context, Index rows, Index entries, const Tuning& tuning);

/// The blocks for a square matrix without values, if they are wanted and pay.
std::optional<DenseBlocks> plan_dense_blocks(Context& context, const Csr& matrix,
                                             const Tuning& tuning);

/// A Spmm's `weights` are those of the rest's entries, and its `scales` those of the blocks'.
class BlockedSpmm final : public SpmmPlan {
 public:
  BlockedSpmm(Context& context, const DenseBlocks& host, const Tuning& tuning);

  Tuning tuning(Index width) const override { return rest_.tuning(width); }
  const Tensor& indices() const override { return rest_.indices(); }
  Index workspace_bytes(RowSize size) const override;
  void run(const Spmm& spmm, const Storage& workspace) const override;

 private:
  Index split_bytes(Index width) const;

  Context* context_;
  Tensor order_;
  Tensor panels_;
  Tensor blocks_;
  LocalSpmm rest_;
};

namespace cuda {
void run(Context& context, const BlockProduct& product);
}  // namespace cuda

}  // namespace vicinal
