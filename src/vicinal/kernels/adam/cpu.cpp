#include "vicinal/kernels/adam/adam.hpp"

namespace vicinal::cpu {

void run(Context& context, const AdamUpdate& op) {
  const AdamUpdate::Factors shared = op.factors();
  const Index width = op.parameter.columns;
  vectorized_blocks(
      context.simd(), op.parameter.rows, rows_per_block(width), [&](Index begin, Index end) {
        const AdamUpdate local = op;  // so that the compiler knows no store changes it
        for (Index row = begin; row < end; ++row) {
#pragma omp simd
          for (Index column = 0; column < width; ++column) local.apply(row, column, shared);
        }
      });
}

}  // namespace vicinal::cpu
