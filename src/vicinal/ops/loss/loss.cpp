#include "vicinal/ops/loss/loss.hpp"

#include "vicinal/ops/operands.hpp"

namespace vicinal {

void run(Context& context, const CrossEntropy& op) {
  require_shape("cross-entropy", "gradient", op.gradient, op.scores.rows, op.scores.columns);
  if (op.scores.rows == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

void run(Context& context, const CountCorrect& op) {
  context.backend().fill(reinterpret_cast<std::byte*>(op.counts), part_count * sizeof(Index),
                         std::byte{0});
  if (op.scores.rows == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

}  // namespace vicinal
