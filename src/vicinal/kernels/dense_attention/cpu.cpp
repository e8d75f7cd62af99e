// A thread takes a few queries of one head, whose logits then stay in its cache.
#include <cmath>
#include <vector>

#include "vicinal/kernels/dense_attention/dense_attention.hpp"
#include "vicinal/kernels/exponential.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

namespace vicinal::cpu {
namespace {

constexpr Index block_queries = 64;

void softmax_in_place(float* logits, const float* mask, Index count) {
  for (Index i = 0; mask != nullptr && i < count; ++i) logits[i] += mask[i];
  float peak = -INFINITY;
#pragma omp simd reduction(max : peak)
  for (Index i = 0; i < count; ++i) peak = logits[i] > peak ? logits[i] : peak;
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) {
    // A masked key gets exactly nothing.
    const float lowered = logits[i] - peak;
    sum += logits[i] = lowered < -87 ? 0 : exp_nonpositive(lowered);
  }
  for (Index i = 0; i < count; ++i) logits[i] /= sum;
}

}  // namespace

void run(Context& context, const DenseAttention& op, const DenseAttentionData& data) {
  const SerialBlas serial;
  const Index blocks = ceil_div(op.queries, block_queries);
  parallel_attempts(op.batches * op.heads * blocks, 1, [&](Index task, Index /*end*/) {
    const Index head = task / blocks;
    const Index first = task % blocks * block_queries;
    const Index count = std::min(block_queries, op.queries - first);
    const auto rows = [&]<class T>(T* all, HeadStrides strides, Index row, Index height,
                                   Index width) {
      T* start = all + head / op.heads * strides[0] + head % op.heads * strides[1];
      return MatrixView<T>{start + row * strides[2], height, width, std::max(strides[2], width)};
    };
    thread_local std::vector<float> held;
    held.resize(std::max<std::size_t>(held.size(), count * op.keys));
    const Matrix logits{held.data(), count, op.keys, op.keys};
    SerialBlas::multiply(context.simd(),
                         {.left = rows(data.queries, op.of_queries, first, count, op.depth),
                          .right = rows(data.keys, op.of_keys, 0, op.keys, op.depth),
                          .output = logits,
                          .transposes = {.right = true},
                          .scale = op.scale});
    vectorized(context.simd(), [&] {
      for (Index i = 0; i < count; ++i) {
        const float* mask =
            data.mask == nullptr ? nullptr : rows(data.mask, op.of_mask, first + i, 1, 1).data;
        softmax_in_place(logits.row(i), mask, op.keys);
      }
    });
    SerialBlas::multiply(context.simd(),
                         {logits, rows(data.values, op.of_values, 0, op.keys, op.width),
                          rows(data.output, op.of_output(), first, count, op.width)});
  });
}

}  // namespace vicinal::cpu
