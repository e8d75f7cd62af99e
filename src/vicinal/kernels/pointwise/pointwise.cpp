#include "vicinal/kernels/pointwise/pointwise.hpp"

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/operands.hpp"

namespace vicinal {

void validate(std::string_view op, const Epilogue& epilogue, ConstAnyMatrix output) {
  if (epilogue.bias) require_shape(op, "bias", epilogue.bias, 1, output.columns);
  if (epilogue.gate) require_shape(op, "gate", epilogue.gate, output.rows, output.columns);
  const Dropout& dropout = epilogue.dropout;
  const bool usable =
      dropout.rate > 0 && dropout.rate < 1 && (dropout.step != nullptr || dropout.is_in_gate);
  if (dropout.rate != 0 && !usable) {
    throw InputError(
        fmt::format("{}: dropout needs a step counter and a rate from 0 to under 1; "
                    "the rate is {}",
                    op, dropout.rate));
  }
}

void run(Context& context, const Pointwise& op) {
  require_shape("pointwise", "input", op.input, op.output.rows, op.output.columns);
  validate("pointwise", op.epilogue, op.output);
  if (op.output.rows == 0 || op.output.columns == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

void run(Context& context, const EntryDropout& op) {
  if (op.entries == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

}  // namespace vicinal
