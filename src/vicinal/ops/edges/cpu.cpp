#include <algorithm>
#include <numeric>

#include "vicinal/ops/edges/edges.hpp"
#include "vicinal/ops/exponential.hpp"

namespace vicinal::cpu {
namespace {

void softmax(const float* scores, float* output, Index count) {
  const float top = *std::max_element(scores, scores + count);
  for (Index e = 0; e < count; ++e) output[e] = exp_nonpositive(scores[e] - top);
  const auto inverse = static_cast<float>(1 / std::accumulate(output, output + count, 0.0));
  for (Index e = 0; e < count; ++e) output[e] *= inverse;
}

void softmax_gradient(const float* softmax, const float* gradient, float* output, Index count) {
  const auto mean = static_cast<float>(std::inner_product(softmax, softmax + count, gradient, 0.0));
  for (Index e = 0; e < count; ++e) output[e] = softmax[e] * (gradient[e] - mean);
}

}  // namespace

void run(Context& context, const EdgeDot& op, const Walk& walk) {
  vectorized_blocks(context.simd(), walk.chunk_count, 256, [&](Index begin, Index end) {
    for (const Chunk& chunk : std::span(walk.chunks + begin, walk.chunks + end)) {
      for (Index e = chunk.first(); e < chunk.first() + chunk.length(); ++e) {
        Pack<16> sums{};
        for_column_runs(0, op.sources.columns, [&]<int Count>(ColumnRun<Count> columns) {
          const Pack<Count> source = columns.load(op.sources.row(walk.indices[e]));
          const Pack<Count> target = columns.load(op.targets.row(chunk.row));
          VICINAL_EACH_COLUMN
          for (int i = 0; i < Count; ++i) sums[i] += source[i] * target[i];
        });
        op.output[e] = std::reduce(sums.begin(), sums.end());
      }
    }
  });
}

void run(Context& context, const EdgeSoftmax& op, std::span<const Index> offsets) {
  vectorized_blocks(context.simd(), std::ssize(offsets) - 1, 1024, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const Index first = offsets[row];
      const Index count = offsets[row + 1] - first;
      if (op.gradient != nullptr) {
        softmax_gradient(op.input + first, op.gradient + first, op.output + first, count);
      } else if (count > 0) {
        softmax(op.input + first, op.output + first, count);
      }
    }
  });
}

void run(Context& /*context*/, const Reorder& op) {
  parallel_for(op.count, 1 << 16, [&](Index i) { op.move(i); });
}

}  // namespace vicinal::cpu
