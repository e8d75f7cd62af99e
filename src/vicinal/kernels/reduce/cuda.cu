#include <array>

#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 512;

// A block sums one slab of rows (blockIdx.y) over some columns, four to a lane (threadIdx.x). The
// threads along y take turns at the rows, then add up their sums as a tree.
template <class Columns>
__global__ __launch_bounds__(block_threads) void sum_slabs(const Terms terms, const Matrix slabs) {
  __shared__ std::array<Pack<columns_per_lane>, block_threads> sums;
  const auto lanes = static_cast<int>(blockDim.x);
  const Columns columns({Index{blockIdx.x} * lanes * columns_per_lane,
                         static_cast<int>(threadIdx.x), lanes, slabs.columns});
  const Index rows = terms.input.rows;
  const Index slab = blockIdx.y;
  const Index end = columns.any() ? rows * (slab + 1) / slabs.rows : 0;
  Pack<columns_per_lane> totals{};
  const auto add = [&](const Pack<columns_per_lane>& values) {
#pragma unroll
    for (int i = 0; i < columns_per_lane; ++i) totals[i] += values[i];
  };
#pragma unroll 4
  for (Index row = rows * slab / slabs.rows + threadIdx.y; row < end; row += blockDim.y) {
    add(terms.load(row, columns));
  }
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned half = block_threads / 2; half >= blockDim.x; half /= 2) {
    if (thread >= half && thread < 2 * half) sums[thread] = totals;
    __syncthreads();
    if (thread < half) add(sums[thread + half]);
  }
  if (threadIdx.y != 0) return;
#pragma unroll
  for (int i = 0; i < columns_per_lane; ++i) {
    if (columns.index(i) < slabs.columns) slabs.row(slab)[columns.index(i)] = totals[i];
  }
}

void launch(Context& context, const Terms& terms, Matrix slabs) {
  const bool aligned = terms.input.aligned && terms.factor.aligned;
  const auto kernel = aligned ? sum_slabs<VectorColumns<4>> : sum_slabs<SpreadColumns>;
  const int lanes = std::min(8, lanes_for(slabs.columns, 1));
  const dim3 grid(blocks_for(slabs.columns, Index{lanes} * columns_per_lane),
                  static_cast<unsigned>(slabs.rows));
  kernel<<<grid, dim3(lanes, block_threads / lanes), 0, stream(context)>>>(terms, slabs);
  check_launch("column sum");
}

}  // namespace

void run(Context& context, const ColumnSum& op, Matrix slabs) {
  const Matrix output{op.output, 1, slabs.columns, slabs.columns};
  if (slabs.rows <= 8) return launch(context, op.terms, output);
  launch(context, op.terms, slabs);
  launch(context, {slabs}, output);
}

}  // namespace vicinal::cuda
