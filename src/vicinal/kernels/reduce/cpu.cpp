#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::cpu {

void run(Context& context, const ColumnSum& op, Matrix slabs) {
  const Index rows = op.terms.input.rows;
  vectorized_blocks(context.simd(), slabs.rows, 4, [&](Index begin, Index end) {
    const Terms terms = op.terms;  // so that the compiler knows no store changes it
    for (Index slab = begin; slab < end; ++slab) {
      float* totals = slabs.row(slab);
      std::fill_n(totals, slabs.columns, 0.0F);
      const Index end_row = rows * (slab + 1) / slabs.rows;
      for (Index row = rows * slab / slabs.rows; row < end_row; ++row) {
        for_column_runs(0, slabs.columns, [&]<int Count>(ColumnRun<Count> columns) {
          const Pack<Count> values = terms.load(row, columns);
          VICINAL_EACH_COLUMN
          for (int i = 0; i < Count; ++i) totals[columns.index(i)] += values[i];
        });
      }
    }
  });
  for (Index column = 0; column < slabs.columns; ++column) {
    double total = 0;
    for (Index slab = 0; slab < slabs.rows; ++slab) total += slabs.row(slab)[column];
    op.output[column] = static_cast<float>(total);
  }
}

}  // namespace vicinal::cpu
