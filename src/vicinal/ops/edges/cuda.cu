#include "vicinal/core/cuda.hpp"
#include "vicinal/ops/columns.cuh"
#include "vicinal/ops/edges/edges.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_warps = 8;

__device__ Index warp_number() {
  return Index{blockIdx.x} * block_warps + threadIdx.y;
}

// A warp to each chunk. It forms groups of `lanes`, four columns to a lane, which take turns at the
// entries.
template <class Columns>
__global__ void dot_chunks(const EdgeDot op, const Walk walk, int lanes) {
  if (warp_number() >= walk.chunk_count) return;
  const Chunk chunk = walk.chunks[warp_number()];
  const Index width = op.sources.columns;
  const auto lane = static_cast<int>(threadIdx.x);
  for (int done = 0; done < chunk.length(); done += warp_size / lanes) {
    const bool exists = done + lane / lanes < chunk.length();
    const Index e = chunk.first() + (exists ? done + lane / lanes : 0);
    const ConstAnyRow source_row = op.sources.row(walk.indices[e]);
    float total = 0;
    for (Index first = 0; first < width; first += Index{lanes} * columns_per_lane) {
      const Columns columns({first, lane % lanes, lanes, width});
      if (!columns.any()) break;
      const Pack<columns_per_lane> source = columns.load(source_row);
      const Pack<columns_per_lane> target = columns.load(op.targets.row(chunk.row));
#pragma unroll
      for (int i = 0; i < columns_per_lane; ++i) {
        if (columns.index(i) < width) total += source[i] * target[i];
      }
    }
    total = sum_over_lanes(total, lanes);
    if (exists && lane % lanes == 0) op.output[e] = total;
  }
}

// A warp to each row, whose lanes take turns at the entries.
__global__ void softmax_rows(const EdgeSoftmax op, const Index* offsets, Index rows) {
  if (warp_number() >= rows) return;
  const Index first = offsets[warp_number()] + threadIdx.x;
  const Index end = offsets[warp_number() + 1];
  float total = 0;
  if (op.gradient != nullptr) {
    for (Index e = first; e < end; e += warp_size) total += op.input[e] * op.gradient[e];
    total = sum_over_lanes(total, warp_size);
    for (Index e = first; e < end; e += warp_size) {
      op.output[e] = op.input[e] * (op.gradient[e] - total);
    }
    return;
  }
  float top = -INFINITY;
  for (Index e = first; e < end; e += warp_size) top = fmaxf(top, op.input[e]);
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    top = fmaxf(top, __shfl_xor_sync(whole_warp, top, distance));
  }
  for (Index e = first; e < end; e += warp_size) total += expf(op.input[e] - top);
  total = sum_over_lanes(total, warp_size);
  for (Index e = first; e < end; e += warp_size) op.output[e] = expf(op.input[e] - top) / total;
}

// A thread to each value.
__global__ void reorder(const Reorder op) {
  const Index i = warp_number() * warp_size + threadIdx.x;
  if (i < op.count) op.move(i);
}

template <class... Arguments>
void launch_warps(Context& context, void (*kernel)(Arguments...), Index warps,
                  std::type_identity_t<Arguments>... arguments) {
  kernel<<<blocks_for(warps, block_warps), dim3(warp_size, block_warps), 0, stream(context)>>>(
      arguments...);
  check_launch("an op on edges");
}

}  // namespace

void run(Context& context, const EdgeDot& op, const Walk& walk) {
  const bool aligned = op.sources.aligned && op.targets.aligned;
  launch_warps(context, aligned ? dot_chunks<VectorColumns<4>> : dot_chunks<SpreadColumns>,
               walk.chunk_count, op, walk, lanes_for(op.sources.columns, 1));
}

void run(Context& context, const EdgeSoftmax& op, std::span<const Index> offsets) {
  const Index rows = std::ssize(offsets) - 1;
  launch_warps(context, softmax_rows, rows, op, offsets.data(), rows);
}

void run(Context& context, const Reorder& op) {
  launch_warps(context, reorder, ceil_div(op.count, warp_size), op);
}

}  // namespace vicinal::cuda
