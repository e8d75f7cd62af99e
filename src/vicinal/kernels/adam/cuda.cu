#include <algorithm>
#include <array>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/adam/adam.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 256;

/// As many as fit a kernel's arguments.
using Updates = std::array<AdamUpdate, 4096 / sizeof(AdamUpdate)>;

// A row of blocks strides over each parameter. One thread of a block works out the powers, which
// are slow.
__global__ void update(const __grid_constant__ Updates ops) {
  __shared__ AdamUpdate::Factors shared;
  const AdamUpdate& op = ops[blockIdx.y];
  const Index width = op.parameter.columns;
  const Index size = op.parameter.rows * width;
  const Index first = Index{blockIdx.x} * block_threads;
  if (first >= size) return;
  if (threadIdx.x == 0) shared = op.factors();
  __syncthreads();
  const Index step = Index{gridDim.x} * block_threads;
  const Index rows_on = step / width;
  const Index columns_on = step % width;
  Index row = (first + threadIdx.x) / width;
  Index column = (first + threadIdx.x) % width;
  while (row < op.parameter.rows) {
    op.apply(row, column, shared);
    const bool wraps = column + columns_on >= width;
    row += rows_on + (wraps ? 1 : 0);
    column += columns_on - (wraps ? width : 0);
  }
}

__global__ void increment(const Increment op) {
  op.apply();
}

}  // namespace

void run(Context& context, std::span<const AdamUpdate> ops) {
  while (!ops.empty()) {
    Updates some{};
    dim3 grid(1, std::min(ops.size(), some.size()));
    for (unsigned i = 0; i < grid.y; ++i) {
      const Matrix& parameter = (some[i] = ops[i]).parameter;
      grid.x = std::max(grid.x, blocks_for(parameter.rows * parameter.columns, block_threads));
    }
    grid.x = std::min(grid.x, 16U * context.info().processors);
    update<<<grid, block_threads, 0, stream(context)>>>(some);
    ops = ops.subspan(grid.y);
  }
  check_launch("adam");
}

void run(Context& context, const Increment& op) {
  increment<<<1, 1, 0, stream(context)>>>(op);
  check_launch("counting a step");
}

}  // namespace vicinal::cuda
