#include "vicinal/ops/reduce/reduce.hpp"

namespace vicinal::cpu {

void run(Context& context, const ColumnSum& op, Matrix slabs) {
  const ConstMatrix input = op.input;
  vectorized_blocks(context.simd(), slabs.rows, 4, [&](Index begin, Index end) {
    for (Index slab = begin; slab < end; ++slab) {
      float* totals = slabs.row(slab);
      std::fill_n(totals, input.columns, 0.0F);
      const Index end_row = input.rows * (slab + 1) / slabs.rows;
      for (Index row = input.rows * slab / slabs.rows; row < end_row; ++row) {
        const float* values = input.row(row);
#pragma omp simd
        for (Index column = 0; column < input.columns; ++column) totals[column] += values[column];
      }
    }
  });
  for (Index column = 0; column < input.columns; ++column) {
    double total = 0;
    for (Index slab = 0; slab < slabs.rows; ++slab) total += slabs.row(slab)[column];
    op.output[column] = static_cast<float>(op.scale * total);
  }
}

}  // namespace vicinal::cpu
