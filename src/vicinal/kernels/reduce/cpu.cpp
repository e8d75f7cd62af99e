#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::cpu {
namespace {

/// Whole rows of floats, which most are, take one plain loop.
inline void add_row(const Terms& terms, Index row, float* totals) {
  const auto& [input, factor] = terms;
  const Index width = input.columns;
  if (input.dtype == DType::float32 && !factor) {
    const float* values = input.row(row).floats();
    VICINAL_EACH_COLUMN
    for (Index c = 0; c < width; ++c) totals[c] += values[c];
  } else if (input.dtype == DType::float32 && factor.dtype == DType::float32 &&
             factor.columns == width) {
    const float* values = input.row(row).floats();
    const float* factors = factor.row(factor.rows == 1 ? 0 : row).floats();
    VICINAL_EACH_COLUMN
    for (Index c = 0; c < width; ++c) totals[c] += values[c] * factors[c];
  } else {
    for_column_runs(0, width, [&]<int Count>(ColumnRun<Count> columns) {
      const Pack<Count> values = terms.load(row, columns);
      VICINAL_EACH_COLUMN
      for (int i = 0; i < Count; ++i) totals[columns.index(i)] += values[i];
    });
  }
}

}  // namespace

void run(Context& context, const ColumnSum& op, Matrix slabs) {
  const Index rows = op.terms.input.rows;
  vectorized_blocks(context.simd(), slabs.rows, 1, [&](Index begin, Index end) {
    const Terms terms = op.terms;  // so that the compiler knows no store changes it
    for (Index slab = begin; slab < end; ++slab) {
      float* totals = slabs.row(slab);
      std::fill_n(totals, slabs.columns, 0.0F);
      const Index end_row = rows * (slab + 1) / slabs.rows;
      for (Index row = rows * slab / slabs.rows; row < end_row; ++row) {
        add_row(terms, row, totals);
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
