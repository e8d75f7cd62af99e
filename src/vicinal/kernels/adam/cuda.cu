#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/adam/adam.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 256;

// A thread to each value. One thread of a block works out the powers, which are slow.
__global__ void update(const AdamUpdate op) {
  __shared__ AdamUpdate::Factors shared;
  if (threadIdx.x == 0) shared = op.factors();
  __syncthreads();
  const Index position = Index{blockIdx.x} * block_threads + threadIdx.x;
  const Index width = op.parameter.columns;
  if (position < op.parameter.rows * width) op.apply(position / width, position % width, shared);
}

__global__ void increment(const Increment op) {
  op.apply();
}

}  // namespace

void run(Context& context, const AdamUpdate& op) {
  const unsigned blocks = blocks_for(op.parameter.rows * op.parameter.columns, block_threads);
  update<<<blocks, block_threads, 0, stream(context)>>>(op);
  check_launch("adam");
}

void run(Context& context, const Increment& op) {
  increment<<<1, 1, 0, stream(context)>>>(op);
  check_launch("counting a step");
}

}  // namespace vicinal::cuda
