#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal::cpu {

void run_rows(Simd simd, const Pointwise& op, Index begin, Index end) {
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
