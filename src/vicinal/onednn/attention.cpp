// A thread takes a few queries of one head, whose logits then stay in its cache.
#include <cmath>
#include <vector>

#include <oneapi/dnnl/dnnl.hpp>

#include "vicinal/kernels/exponential.hpp"
#include "vicinal/onednn/plans.hpp"

namespace vicinal::onednn {
namespace {

constexpr Index block_queries = 64;

void softmax_in_place(float* logits, const float* mask, Index count) {
  if (mask != nullptr) std::transform(logits, logits + count, mask, logits, std::plus<>());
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
  const float inverse = 1 / sum;
  for (Index i = 0; i < count; ++i) logits[i] *= inverse;
}

/// The data are the queries, keys, values, perhaps a mask, and the output.
void attend(const DenseAttention& op, Simd simd, const std::vector<void*>& data) {
  const Index blocks = ceil_div(op.queries, block_queries);
  const Index each = ceil_div(op.queries, blocks);
  parallel_attempts(op.batches * op.heads * blocks, 1, [&](Index task, Index /*end*/) {
    const Index head = task / blocks;
    const Index first = task % blocks * each;
    const Index count = std::min(each, op.queries - first);
    const auto row_of = [&](void* all, HeadStrides strides, Index row) {
      return static_cast<float*>(all) + head / op.heads * strides[0] +
             head % op.heads * strides[1] + row * strides[2];
    };
    thread_local std::vector<float> logits;
    logits.resize(std::max<std::size_t>(logits.size(), count * op.keys));
    dnnl::error::wrap_c_api(
        dnnl_sgemm('N', 'T', count, op.keys, op.depth, op.scale,
                   row_of(data[0], op.of_queries, first), op.of_queries[2],
                   row_of(data[1], op.of_keys, 0), op.of_keys[2], 0, logits.data(), op.keys),
        "oneDNN could not multiply the queries and keys");
    vectorized(simd, [&] {
      for (Index i = 0; i < count; ++i) {
        softmax_in_place(logits.data() + i * op.keys,
                         op.has_mask ? row_of(data[3], op.of_mask, first + i) : nullptr, op.keys);
      }
    });
    dnnl::error::wrap_c_api(
        dnnl_sgemm('N', 'N', count, op.width, op.keys, 1, logits.data(), op.keys,
                   row_of(data[2], op.of_values, 0), op.of_values[2], 0,
                   row_of(data.back(), op.of_output(), first), op.of_output()[2]),
        "oneDNN could not multiply the weights and values");
  });
}

}  // namespace

std::optional<dnn::Planned> plan_attention(const DenseAttention& op, Simd simd) {
  if (op.dtype != DType::float32) return std::nullopt;
  return dnn::Planned{0, [=](const std::vector<void*>& data, const Storage&) -> Work {
                        return [=] { attend(op, simd, data); };
                      }};
}

}  // namespace vicinal::onednn
