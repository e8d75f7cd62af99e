#include "vicinal/kernels/reduce/reduce.hpp"

#include "vicinal/kernels/operands.hpp"

namespace vicinal {

void run(Context& context, const ColumnSum& op, const Storage& workspace) {
  const ConstAnyMatrix& input = op.terms.input;
  const ConstAnyMatrix& factor = op.terms.factor;
  if (factor && !broadcasts(factor.rows, factor.columns, input.rows, input.columns)) {
    require_shape("column sum", "factor", factor, input.rows, input.columns);
  }
  require_workspace("column sum", context, workspace,
                    column_sum_workspace_bytes(input.rows, input.columns));
  if (input.columns == 0) return;
  const Matrix slabs = scratch_matrix(workspace, column_sum_slabs(input.rows), input.columns);
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op, slabs);
  }
  cpu::run(context, op, slabs);
}

}  // namespace vicinal
