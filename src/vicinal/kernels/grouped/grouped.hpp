// Products in which each group of rows has a matrix of its own, which may be block-diagonal.
#pragma once

#include <vector>

#include "vicinal/core/context.hpp"
#include "vicinal/ir/attributes.hpp"

namespace vicinal {

/// Consecutive rows of one group.
struct RowSegment {
  Index first;
  std::int32_t count;
  std::int32_t group;
};

/// See ir::grouped_matmul. The product takes rows and matrices; the rows' gradient takes the
/// product's and the matrices; and the matrices' gradient takes the rows and the product's.
struct GroupedProduct {
  GroupedForm form;
  ConstMatrix left;
  ConstMatrix right;
  Matrix output;
  Index blocks;

  /// Of a whole matrix.
  VICINAL_HOST_DEVICE Index inputs() const {
    return form == GroupedForm::rows_gradient ? output.columns : left.columns;
  }
  /// Of one block.
  VICINAL_HOST_DEVICE Index block_inputs() const { return inputs() / blocks; }
  VICINAL_HOST_DEVICE Index block_outputs() const {
    return form == GroupedForm::matrices_gradient ? output.columns : right.columns;
  }
};

/// Adds up the matrices' gradients of each group's segments, in their order.
struct SegmentSums {
  const float* partials;
  const Index* first_segments;  ///< of each group, and then the end
  Index inputs;
  Matrix output;

  VICINAL_HOST_DEVICE void apply(Index row, Index column) const {
    const Index group = row / inputs;
    float sum = 0;
    for (Index s = first_segments[group]; s < first_segments[group + 1]; ++s) {
      sum += partials[(s * inputs + row % inputs) * output.columns + column];
    }
    output.row(row)[column] = sum;
  }
};

/// `starts` has each group's first row, and then the end. `floats` are those of one matrix.
Index grouped_workspace_bytes(GroupedForm form, const std::vector<Index>& starts, Index floats);

Work plan(Context& context, const GroupedProduct& op, const std::vector<Index>& starts,
          const Storage& workspace);

namespace cuda {

inline constexpr int grouped_tile = 64;

void run(Context& context, const GroupedProduct& op, std::span<const RowSegment> segments,
         float* partials);
void run(Context& context, const SegmentSums& op);

}  // namespace cuda
}  // namespace vicinal
