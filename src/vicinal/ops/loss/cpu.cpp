#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "vicinal/ops/exponential.hpp"
#include "vicinal/ops/loss/loss.hpp"

namespace vicinal::cpu {
namespace {

float highest(const float* scores, Index classes) {
  float top = -INFINITY;
#pragma omp simd reduction(max : top)
  for (Index c = 0; c < classes; ++c) top = scores[c] > top ? scores[c] : top;
  return top;
}

float score_row(const float* scores, float* gradient, Index classes, Index label, float scale) {
  const float top = highest(scores, classes);
  const float shortfall = top - scores[label];
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (Index c = 0; c < classes; ++c) {
    gradient[c] = exp_nonpositive(scores[c] - top);
    total += gradient[c];
  }
  const float factor = scale / total;
#pragma omp simd
  for (Index c = 0; c < classes; ++c) gradient[c] *= factor;
  gradient[label] -= scale;
  return shortfall + std::log(total);
}

}  // namespace

void run(Context& context, const CrossEntropy& op) {
  const Index classes = op.scores.columns;
  vectorized_blocks(
      context.simd(), op.scores.rows, rows_per_block(classes), [&](Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          float* gradient = op.gradient.row(row);
          if (op.split[row] == Part::train) {
            op.losses[row] =
                score_row(op.scores.row(row), gradient, classes, op.labels[row], op.scale);
          } else {
            op.losses[row] = 0;
            std::fill_n(gradient, classes, 0.0F);
          }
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
          const float* scores = op.scores.row(row);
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
