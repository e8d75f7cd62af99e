#include "vicinal/ops/reduce/reduce.hpp"

#include "vicinal/ops/operands.hpp"

namespace vicinal {

void run(Context& context, const ColumnSum& op, const Storage& workspace) {
  const Index width = op.input.columns;
  require_workspace("column sum", context, workspace,
                    column_sum_workspace_bytes(op.input.rows, width));
  if (width == 0) return;
  const Matrix slabs{reinterpret_cast<float*>(workspace.data.get()),
                     column_sum_slabs(op.input.rows), width, width};
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op, slabs);
  }
  cpu::run(context, op, slabs);
}

}  // namespace vicinal
