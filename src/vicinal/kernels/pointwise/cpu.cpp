#include "vicinal/kernels/pointwise/pointwise.hpp"

namespace vicinal::cpu {

namespace {

/// As after every matrix product.
bool only_finishes_in_place(const Pointwise& op) {
  return op.input.data == op.output.data && !is_16_bit(op.output.dtype);
}

void finish_rows(Simd simd, const Pointwise& op, Index begin, Index end) {
  vectorized(simd, [&] {
    const Epilogue epilogue = op.epilogue;
    const Matrix rows = op.output.words();
    for (Index row = begin; row < end; ++row) {
      for_column_runs(0, rows.columns, [&](auto columns) {
        auto values = columns.load(rows.row(row));
        epilogue.apply(row, columns, values);
        columns.store(rows.row(row), values);
      });
    }
  });
}

}  // namespace

void run_rows(Simd simd, const Pointwise& op, Index begin, Index end) {
  if (only_finishes_in_place(op)) return finish_rows(simd, op, begin, end);
  vectorized(simd, [&] {
    const Pointwise local = op;  // so that the compiler knows no store changes it
    for (Index row = begin; row < end; ++row) {
      for_column_runs(0, local.output.columns, [&](auto columns) { local.apply(row, columns); });
    }
  });
}

void run(Context& context, const Pointwise& op) {
  parallel_blocks(op.output.rows, rows_per_block(op.output.columns),
                  [&](Index begin, Index end) { run_rows(context.simd(), op, begin, end); });
}

void run(Context& context, const EntryDropout& op) {
  vectorized_blocks(context.simd(), op.entries, 1 << 14, [&](Index begin, Index end) {
    const EntryDropout local = op;
    for (Index e = begin; e < end; ++e) local.apply(e);
  });
}

}  // namespace vicinal::cpu
