#include "vicinal/kernels/matmul/matmul.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/matmul/tall.hpp"
#include "vicinal/kernels/operands.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"

namespace vicinal {

Matmul Matmul::one(Index i) const {
  Matmul op = *this;
  op.batch = {};
  op.left.data += i * batch.left_step * size_of(left.dtype);
  op.right.data += i * batch.right_step * size_of(right.dtype);
  op.output = rows_of(output, i * output.rows, output.rows);
  if (addend) op.addend = rows_of(addend, i * output.rows, output.rows);
  return op;
}

Index gpu_matmul_workspace_bytes(MatmulSize size) {
  // Room to split a deep product many ways; a shallow one has no use for it.
  constexpr Index least = Index{1} << 20;
  constexpr Index most = Index{32} << 20;
  if (size.depth < 1024) return least;
  return std::clamp(512 * size.rows * scratch_stride(size.columns) * Index{sizeof(float)}, least,
                    most);
}

Cost matmul_cost(const Context& context, MatmulSize size, DType factors, bool tf32) {
  const Index elements = (size.rows + size.columns) * size.depth + size.rows * size.columns;
  Cost cost{.flops = 2 * size.rows * size.columns * size.depth,
            .bytes = elements * size_of(factors)};
  if (!context.on_gpu()) return cost;
  if (factors == DType::float32 && context.info().has_wgmma && !tf32 &&
      std::max(size.rows, size.depth) >= cuda::least_tall_rows) {
    cost.flops *= cuda::products_of_parts;
    cost.arithmetic = Arithmetic::tensor_bf16;
  }
  if (tf32) cost.arithmetic = Arithmetic::tensor_tf32;
  if (factors == DType::bfloat16) cost.arithmetic = Arithmetic::tensor_bf16;
  if (factors == DType::float16 || factors == DType::int8) {
    cost.arithmetic = Arithmetic::tensor_fp16;
  }
  if (factors == DType::int8) cost.flops /= 2;  // tensor cores take bytes twice as fast
  return cost;
}

Index matmul_workspace_bytes(const Context& context, MatmulSize size) {
  if (size.rows == 0 || size.columns == 0) return 0;
  return context.on_gpu() ? gpu_matmul_workspace_bytes(size) : cpu::matmul_workspace_bytes(size);
}

Index matmul_workspace_bytes(const Context& context, const Matmul& op) {
  if constexpr (cuda_built) {
    if (cuda::is_tall_product(context, op)) return 0;
  }
  return matmul_workspace_bytes(context, op.size());
}

Work plan(Context& context, const Matmul& op, const Storage& workspace) {
  const MatmulSize size = op.size();
  const auto require_factor = [](const char* name, ConstAnyMatrix factor, bool transposed,
                                 Index rows, Index columns) {
    require_shape("matmul", name, factor, transposed ? columns : rows, transposed ? rows : columns);
  };
  require_factor("left factor", op.left, op.transposes.left, size.rows, size.depth);
  require_factor("right factor", op.right, op.transposes.right, size.depth, size.columns);
  if (op.left.dtype != op.right.dtype ||
      (is_16_bit(op.output.dtype) && op.output.dtype != op.left.dtype)) {
    throw InputError(fmt::format("matmul: {} times {} cannot give {}", name_of(op.left.dtype),
                                 name_of(op.right.dtype), name_of(op.output.dtype)));
  }
  validate("matmul", op.epilogue, op.output);
  require_workspace("matmul", context, workspace, matmul_workspace_bytes(context, op));
  if (size.rows == 0 || size.columns == 0) return [] {};
  if (op.addend) require_shape("matmul", "addend", op.addend, size.rows, size.columns);
  if (size.depth == 0) {
    if (op.batch.count > 1) throw InputError("matmul: its factors are empty");
    // An empty sum, as in the weight's gradient on a rank without nodes.
    return [&context, op] {
      for (Index row = 0; row < op.output.rows; ++row) {
        context.backend().fill(op.output.row(row).data,
                               op.output.columns * size_of(op.output.dtype), std::byte{0});
      }
      run(context, Pointwise{.input = op.addend ? op.addend : op.output,
                             .output = op.output,
                             .epilogue = op.epilogue});
    };
  }
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::plan(context, op, workspace);
  }
  return cpu::plan(context, op, workspace);
}

}  // namespace vicinal
