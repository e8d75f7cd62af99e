#include "vicinal/kernels/adam/adam.hpp"

#include "vicinal/kernels/operands.hpp"

namespace vicinal {

void run(Context& context, std::span<const AdamUpdate> ops) {
  for (const AdamUpdate& op : ops) {
    const Matrix& parameter = op.parameter;
    require_shape("adam", "gradient", op.gradient, parameter.rows, parameter.columns);
    require_shape("adam", "mean", op.mean, parameter.rows, parameter.columns);
    require_shape("adam", "variance", op.variance, parameter.rows, parameter.columns);
  }
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, ops);
  }
  for (const AdamUpdate& op : ops) {
    if (op.parameter.columns > 0) cpu::run(context, op);
  }
}

void run([[maybe_unused]] Context& context, const Increment& op) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  op.apply();
}

}  // namespace vicinal
