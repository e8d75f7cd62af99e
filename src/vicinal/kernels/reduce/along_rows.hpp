// The traversal of any op that sums along rows. It has `load(row, columns)`, which gives the terms,
// and `finish(row, head, total)`. along_rows.cuh has the GPU's.
#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/kernels/columns.hpp"

namespace vicinal {

struct HeadGrid {
  Index rows;
  Index heads;
  Index span;  ///< columns to a head
};

namespace cpu {

template <class Op>
void sum_along_rows(Context& context, const Op& shared, HeadGrid grid) {
  const Index block = rows_per_block(grid.heads * grid.span);
  vectorized_blocks(context.simd(), grid.rows, block, [&](Index begin, Index end) {
    const Op op = shared;  // so that the compiler knows no store changes it
    for (Index row = begin; row < end; ++row) {
      for (Index head = 0; head < grid.heads; ++head) {
        float total = 0;
        for_column_runs(head * grid.span, (head + 1) * grid.span, [&](auto columns) {
          for (const float term : op.load(row, columns)) total += term;
        });
        op.finish(row, head, total);
      }
    }
  });
}

}  // namespace cpu
}  // namespace vicinal
