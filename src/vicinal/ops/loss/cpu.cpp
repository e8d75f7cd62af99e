#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "vicinal/ops/exponential.hpp"
#include "vicinal/ops/loss/loss.hpp"

namespace vicinal::cpu {
namespace {

float highest(ConstAnyRow scores, Index classes) {
  float top = -INFINITY;
#pragma omp simd reduction(max : top)
  for (Index c = 0; c < classes; ++c) top = scores[c] > top ? scores[c] : top;
  return top;
}

template <DType dtype>
float score_row(const CrossEntropy& op, Index row) {
  const ConstAnyRow scores{op.scores.row(row).data, dtype};
  const AnyRow gradient{op.gradient.row(row).data, dtype};
  const Index classes = op.scores.columns;
  if (op.split[row] != Part::train) {
    std::fill_n(gradient.data, classes * size_of(dtype), std::byte{0});
    return 0;
  }
  const float top = highest(scores, classes);
  const float shortfall = top - scores[op.labels[row]];
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (Index c = 0; c < classes; ++c) {
    const float power = exp_nonpositive(scores[c] - top);
    if (!is_narrow(dtype)) gradient.set(c, power);  // a narrow one would be rounded twice
    total += power;
  }
  const float factor = op.scale / total;
#pragma omp simd
  for (Index c = 0; c < classes; ++c) {
    gradient.set(c, (is_narrow(dtype) ? exp_nonpositive(scores[c] - top) : gradient[c]) * factor);
  }
  gradient.set(op.labels[row], exp_nonpositive(-shortfall) * factor - op.scale);
  return shortfall + std::log(total);
}

}  // namespace

void run(Context& context, const CrossEntropy& op) {
  const Index block = rows_per_block(op.scores.columns);
  vectorized_blocks(context.simd(), op.scores.rows, block, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      op.losses[row] = is_narrow(op.scores.dtype) ? score_row<DType::bfloat16>(op, row)
                                                  : score_row<DType::float32>(op, row);
    }
  });
}

void run(Context& context, const CountCorrect& op) {
  const Index classes = op.scores.columns;
  vectorized_blocks(
      context.simd(), op.scores.rows, rows_per_block(classes), [&](Index begin, Index end) {
        std::array<Index, part_count> counts{};
        for (Index row = begin; row < end; ++row) {
          if (op.split[row] == Part::none) continue;
          const ConstAnyRow scores = op.scores.row(row);
          const Index label = op.labels[row];
          if (scores[label] == highest(scores, classes) && scores[label] > highest(scores, label)) {
            ++counts[static_cast<std::size_t>(op.split[row])];
          }
        }
        for (int part = 0; part < part_count; ++part) {
          std::atomic_ref(op.counts[part]) += counts[part];
        }
      });
}

}  // namespace vicinal::cpu
