#include <cmath>

#include <cuda/atomic>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/loss/value_loss.hpp"
#include "vicinal/kernels/reduce/along_rows.cuh"

namespace vicinal::cuda {
namespace {

// In both kernels eight lanes (threadIdx.x) share a row (threadIdx.y): one 32-byte sector at a
// time, and few idle lanes at the usual tens of classes. Lanes without a row to score stay for the
// shuffles.
constexpr int lanes = 8;
constexpr int block_rows = 32;

template <class Value, class Join>
__device__ Value across_row(Value value, Join join) {
#pragma unroll
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = join(value, __shfl_xor_sync(whole_warp, value, distance));
  }
  return value;
}

template <DType dtype>
__global__ void cross_entropy(const CrossEntropy op) {
  const Index row = Index{blockIdx.x} * block_rows + threadIdx.y;
  const bool exists = row < op.logits.rows;
  const bool trains = exists && op.split[row] == Part::train;
  const Index scored = trains ? op.logits.columns : 0;
  const Index label = trains ? op.labels[row] : -1;
  const ConstAnyRow logits{op.logits.row(exists ? row : 0).data, dtype};

  float top = -INFINITY;
  for (Index c = threadIdx.x; c < scored; c += lanes) top = fmaxf(top, logits[c]);
  top = across_row(top, [](float a, float b) { return fmaxf(a, b); });
  float total = 0;
  for (Index c = threadIdx.x; c < scored; c += lanes) total += expf(logits[c] - top);
  total = across_row(total, [](float a, float b) { return a + b; });
  if (!exists) return;

  if (!trains && threadIdx.x == 0) op.losses[row] = 0;
  const AnyRow gradient{op.gradient.row(row).data, dtype};
  const float factor = op.scale / total;
  for (Index c = threadIdx.x; c < op.logits.columns; c += lanes) {
    // Only this lane reads this score, so the gradient may overwrite it.
    const float below_top = trains ? logits[c] - top : 0;
    if (c == label) op.losses[row] = logf(total) - below_top;
    gradient.set(c, trains ? expf(below_top) * factor - (c == label ? op.scale : 0) : 0);
  }
}

// Blocks stride over the rows, so that few atomics meet at the counts.
__global__ void count_correct(const CountCorrect op) {
  int correct = 0;  // lane p counts part p
  for (Index first = Index{blockIdx.x} * block_rows; first < op.logits.rows;
       first += Index{gridDim.x} * block_rows) {
    const Index row = first + threadIdx.y;
    const Part part = row < op.logits.rows ? op.split[row] : Part::none;
    int beaten = 0;
    if (part != Part::none) {
      const ConstAnyRow logits = op.logits.row(row);
      const Index label = op.labels[row];
      const float own = logits[label];
      for (Index c = threadIdx.x; c < op.logits.columns; c += lanes) {
        const bool loses = c < label ? logits[c] < own : logits[c] <= own;
        beaten |= loses ? 0 : 1;
      }
    }
    beaten = across_row(beaten, [](int a, int b) { return a | b; });
    if (beaten == 0 && static_cast<int>(part) == static_cast<int>(threadIdx.x)) ++correct;
  }
  for (int distance = lanes; distance < warp_size; distance *= 2) {
    correct += __shfl_xor_sync(whole_warp, correct, distance);
  }
  if (correct > 0 && threadIdx.y % (warp_size / lanes) == 0) {
    ::cuda::atomic_ref<Index, ::cuda::thread_scope_device>(op.counts[threadIdx.x])
        .fetch_add(correct, ::cuda::memory_order_relaxed);
  }
}

}  // namespace

void run(Context& context, const CrossEntropy& op) {
  const unsigned blocks = blocks_for(op.logits.rows, block_rows);
  const auto kernel =
      is_16_bit(op.logits.dtype) ? cross_entropy<DType::bfloat16> : cross_entropy<DType::float32>;
  kernel<<<blocks, dim3(lanes, block_rows), 0, stream(context)>>>(op);
  check_launch("cross-entropy");
}

void run(Context& context, const CountCorrect& op) {
  const unsigned blocks = std::min(blocks_for(op.logits.rows, block_rows), 1024U);
  count_correct<<<blocks, dim3(lanes, block_rows), 0, stream(context)>>>(op);
  check_launch("counting correct classes");
}

void run(Context& context, const ValueLoss& op) {
  sum_along_rows(context, op, {op.logits.rows, 1, op.logits.columns});
}

void run(Context& context, const Tally& op) {
  sum_along_rows(context, op, {op.logits.rows, 1, op.logits.columns});
}

}  // namespace vicinal::cuda
