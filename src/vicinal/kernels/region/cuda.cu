#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/region/join.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 128;

// A thread to each column of each split row, and blockIdx.y to each sink.
__global__ void join_split_rows(const __grid_constant__ region::Arguments in, const SplitRow* rows,
                                Index count) {
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  const Index width = Index{in.heads} * in.channels;
  if (place >= count * width) return;
  region::join_chunks(in, rows[place / width], static_cast<int>(blockIdx.y),
                      static_cast<int>(place % width));
}

// A thread to each head of each row.
__global__ void interleave(const __grid_constant__ region::Interleave op) {
  const Index place = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (place < op.rows * op.heads) op.apply(place / op.heads, static_cast<int>(place % op.heads));
}

}  // namespace

void join_chunks(Context& context, const region::Arguments& in, const SplitRow* rows, Index count) {
  const dim3 blocks(blocks_for(count * in.heads * in.channels, block_threads), in.sink_count);
  join_split_rows<<<blocks, block_threads, 0, stream(context)>>>(in, rows, count);
  check_launch("joining a region's chunks");
}

void run(Context& context, const region::Interleave& op) {
  interleave<<<blocks_for(op.rows * op.heads, block_threads), block_threads, 0, stream(context)>>>(
      op);
  check_launch("packing a region's operands");
}

}  // namespace vicinal::cuda
