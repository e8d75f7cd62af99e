#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "vicinal/kernels/exponential.hpp"
#include "vicinal/kernels/loss/loss.hpp"

namespace vicinal::cpu {
namespace {

float highest(ConstAnyRow logits, Index classes) {
  float top = -INFINITY;
#pragma omp simd reduction(max : top)
  for (Index c = 0; c < classes; ++c) top = logits[c] > top ? logits[c] : top;
  return top;
}

template <DType dtype>
float score_row(const CrossEntropy& op, Index row) {
  const ConstAnyRow logits{op.logits.row(row).data, dtype};
  const AnyRow gradient{op.gradient.row(row).data, dtype};
  const Index classes = op.logits.columns;
  if (op.split[row] != Part::train) {
    std::fill_n(gradient.data, classes * size_of(dtype), std::byte{0});
    return 0;
  }
  const float top = highest(logits, classes);
  const float shortfall = top - logits[op.labels[row]];
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (Index c = 0; c < classes; ++c) {
    const float power = exp_nonpositive(logits[c] - top);
    if (!is_16_bit(dtype)) gradient.set(c, power);  // a 16-bit one would be rounded twice
    total += power;
  }
  const float factor = op.scale / total;
#pragma omp simd
  for (Index c = 0; c < classes; ++c) {
    gradient.set(c, (is_16_bit(dtype) ? exp_nonpositive(logits[c] - top) : gradient[c]) * factor);
  }
  gradient.set(op.labels[row], exp_nonpositive(-shortfall) * factor - op.scale);
  return shortfall + std::log(total);
}

}  // namespace

void run(Context& context, const CrossEntropy& op) {
  const Index block = rows_per_block(op.logits.columns);
  vectorized_blocks(context.simd(), op.logits.rows, block, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      op.losses[row] = is_16_bit(op.logits.dtype) ? score_row<DType::bfloat16>(op, row)
                                                  : score_row<DType::float32>(op, row);
    }
  });
}

void run(Context& context, const CountCorrect& op) {
  const Index classes = op.logits.columns;
  vectorized_blocks(
      context.simd(), op.logits.rows, rows_per_block(classes), [&](Index begin, Index end) {
        std::array<Index, part_count> counts{};
        for (Index row = begin; row < end; ++row) {
          if (op.split[row] == Part::none) continue;
          const ConstAnyRow logits = op.logits.row(row);
          const Index label = op.labels[row];
          if (logits[label] == highest(logits, classes) && logits[label] > highest(logits, label)) {
            ++counts[static_cast<std::size_t>(op.split[row])];
          }
        }
        for (int part = 0; part < part_count; ++part) {
          std::atomic_ref(op.counts[part]) += counts[part];
        }
      });
}

}  // namespace vicinal::cpu
