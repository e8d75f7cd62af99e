#include "vicinal/ops/reduce/reduce.hpp"

#include "vicinal/ops/operands.hpp"

namespace vicinal {

void run(Context& context, const ColumnSum& op, const Storage& workspace) {
  const ConstAnyMatrix& input = op.terms.input;
  if (op.terms.factor) require_broadcast("column sum", "factor", op.terms.factor, input);
  require_workspace("column sum", context, workspace,
                    column_sum_workspace_bytes(input.rows, input.columns));
  if (input.columns == 0) return;
  const Matrix slabs = scratch_matrix(workspace, column_sum_slabs(input.rows), input.columns);
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op, slabs);
  }
  cpu::run(context, op, slabs);
}

void run(Context& context, const RowSum& op) {
  const ConstAnyMatrix& input = op.terms.input;
  if (op.terms.factor) require_broadcast("row sum", "factor", op.terms.factor, input);
  require_broadcast("row sum", "output", op.output, input);
  require_shape("row sum", "output", op.output, input.rows, op.output.columns);
  if (input.rows == 0 || input.columns == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

}  // namespace vicinal
