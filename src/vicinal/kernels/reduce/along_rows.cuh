#pragma once

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/reduce/along_rows.hpp"

namespace vicinal::cuda {

// A group of lanes (threadIdx.x) to each head of each row (threadIdx.y), four columns to a lane at
// a time. Groups past the end stay for the shuffles.
template <class Op>
__global__ void sum_heads(const Op op, const HeadGrid grid) {
  const Index item = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  const Index row = item / grid.heads;
  const Index head = item - row * grid.heads;
  const auto lanes = static_cast<int>(blockDim.x);
  const Index end = row < grid.rows ? (head + 1) * grid.span : 0;
  float total = 0;
  for (Index first = head * grid.span; first < end; first += Index{lanes} * columns_per_lane) {
    const SpreadColumns columns({first, static_cast<int>(threadIdx.x), lanes, end});
    if (!columns.any()) break;
    const Pack<columns_per_lane> terms = op.load(row, columns);
#pragma unroll
    for (int i = 0; i < columns_per_lane; ++i) total += columns.index(i) < end ? terms[i] : 0;
  }
  total = sum_over_lanes(total, lanes);
  if (row < grid.rows && threadIdx.x == 0) op.finish(row, head, total);
}

template <class Op>
void sum_along_rows(Context& context, const Op& op, HeadGrid grid) {
  const int lanes = lanes_for(grid.span, 1);
  const dim3 block(lanes, 256 / lanes);
  sum_heads<<<blocks_for(grid.rows * grid.heads, block.y), block, 0, stream(context)>>>(op, grid);
  check_launch("summing along rows");
}

}  // namespace vicinal::cuda
