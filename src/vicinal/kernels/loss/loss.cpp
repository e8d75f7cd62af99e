#include "vicinal/kernels/loss/loss.hpp"

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/loss/value_loss.hpp"
#include "vicinal/kernels/operands.hpp"
#include "vicinal/kernels/reduce/along_rows.hpp"

namespace vicinal {
namespace {

template <class Op>
void run_on_rows(const char* name, Context& context, const Op& op) {
  require_shape(name, "labels", op.labels, op.logits.rows, op.logits.columns);
  if (op.logits.rows == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::sum_along_rows(context, op, {op.logits.rows, 1, op.logits.columns});
}

}  // namespace

void run(Context& context, const ValueLoss& op) {
  require_shape("loss", "gradient", op.gradient, op.logits.rows, op.logits.columns);
  run_on_rows("loss", context, op);
}

void run(Context& context, const Tally& op) {
  require_shape("tally", "output", op.output, op.logits.rows, part_count);
  run_on_rows("tally", context, op);
}

void run(Context& context, const CrossEntropy& op) {
  require_shape("cross-entropy", "gradient", op.gradient, op.logits.rows, op.logits.columns);
  if (op.logits.dtype == DType::float16 || op.gradient.dtype != op.logits.dtype) {
    throw InputError("cross-entropy: logits and gradient must both be float32, or both bfloat16");
  }
  if (op.logits.rows == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

void run(Context& context, const CountCorrect& op) {
  context.backend().fill(reinterpret_cast<std::byte*>(op.counts), part_count * sizeof(Index),
                         std::byte{0});
  if (op.logits.rows == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

}  // namespace vicinal
