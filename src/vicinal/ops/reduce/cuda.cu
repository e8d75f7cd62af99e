#include <array>

#include "vicinal/core/cuda.hpp"
#include "vicinal/ops/reduce/reduce.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 512;

// A block sums one slab of rows (blockIdx.y) over a few columns. threadIdx.x picks the column, and
// the threads along y take turns at the rows, then add up their sums as a tree.
__global__ void sum_slabs(const ConstMatrix input, const Matrix slabs, float scale) {
  __shared__ std::array<float, block_threads> sums;
  const Index column = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const Index slab = blockIdx.y;
  const Index end = column < input.columns ? input.rows * (slab + 1) / slabs.rows : 0;
  float total = 0;
#pragma unroll 8
  for (Index row = input.rows * slab / slabs.rows + threadIdx.y; row < end; row += blockDim.y) {
    total += input.row(row)[column];
  }
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  sums[thread] = total;
  for (unsigned half = block_threads / 2; half >= blockDim.x; half /= 2) {
    __syncthreads();
    if (thread < half) sums[thread] += sums[thread + half];
  }
  if (threadIdx.y == 0 && column < input.columns) slabs.row(slab)[column] = scale * sums[thread];
}

void launch(Context& context, ConstMatrix input, Matrix slabs, float scale) {
  int lanes = 1;
  while (lanes < warp_size && lanes < input.columns) lanes *= 2;
  const dim3 grid(blocks_for(input.columns, lanes), static_cast<unsigned>(slabs.rows));
  sum_slabs<<<grid, dim3(lanes, block_threads / lanes), 0, stream(context)>>>(input, slabs, scale);
  check_launch("column sum");
}

}  // namespace

void run(Context& context, const ColumnSum& op, Matrix slabs) {
  const Matrix output{op.output, 1, op.input.columns, op.input.columns};
  if (slabs.rows <= 8) return launch(context, op.input, output, op.scale);
  launch(context, op.input, slabs, 1);
  launch(context, slabs, output, op.scale);
}

}  // namespace vicinal::cuda
