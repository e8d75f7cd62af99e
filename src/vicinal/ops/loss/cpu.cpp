#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>

#include "vicinal/ops/loss/loss.hpp"

namespace vicinal::cpu {
namespace {

/// e^x for x <= 0, to a few units in the last place. Unlike std::exp, it vectorises.
float exp_nonpositive(float x) {
  x = x < -87 ? -87 : x;  // the smallest whose power of two is a normal float
  // Adding 1.5 * 2^23 rounds to a whole number and leaves that in the low bits.
  constexpr float shift = 0x1.8p23F;
  const float shifted = x * std::numbers::log2e_v<float> + shift;
  const float twos = shifted - shift;
  // ln 2 in two parts, the first short enough to multiply exactly.
  const float r = (x - twos * 0x1.62e4p-1F) - twos * 0x1.7f7d1cp-20F;
  float series = 1.0F / 5040;
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 1.0F / 2;
  series = (series * r + 1) * r + 1;
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
}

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
