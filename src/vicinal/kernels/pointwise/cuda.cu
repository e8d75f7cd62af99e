#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/pointwise/pointwise.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 256;

// threadIdx.y picks the row. The lanes along x walk it, a few columns each at a time. A very long
// row, as of a value for each edge, is shared among the blocks along y.
template <class Columns>
__global__ void apply_rows(const Pointwise op) {
  const Index row = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  if (row >= op.output.rows) return;
  const auto lanes = static_cast<int>(blockDim.x);
  const Index step = Index{lanes} * Columns::count;
  for (Index first = blockIdx.y * step; first < op.output.columns; first += gridDim.y * step) {
    const Columns columns({first, static_cast<int>(threadIdx.x), lanes, op.output.columns});
    if (columns.any()) op.apply(row, columns);
  }
}

// A thread to each entry.
__global__ void drop_entries(const EntryDropout op) {
  const Index entry = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (entry < op.entries) op.apply(entry);
}

}  // namespace

void run(Context& context, const Pointwise& op) {
  const bool aligned = op.input.aligned && op.output.aligned && op.epilogue.aligned();
  // Sixteen bytes to a lane.
  const bool takes_eight = aligned && is_16_bit(op.output.dtype);
  const auto kernel = takes_eight ? apply_rows<VectorColumns<8>>
                      : aligned   ? apply_rows<VectorColumns<4>>
                                  : apply_rows<SpreadColumns>;
  const bool is_long = op.output.columns > 4096;
  const int lanes = is_long ? block_threads : lanes_for(op.output.columns, 1, takes_eight ? 8 : 4);
  const dim3 block(lanes, block_threads / lanes);
  const dim3 grid(blocks_for(op.output.rows, block.y),
                  std::min(blocks_for(op.output.columns, 4096), 65535U));
  kernel<<<grid, block, 0, stream(context)>>>(op);
  check_launch("pointwise");
}

void run(Context& context, const EntryDropout& op) {
  drop_entries<<<blocks_for(op.entries, block_threads), block_threads, 0, stream(context)>>>(op);
  check_launch("dropout");
}

}  // namespace vicinal::cuda
