#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/links/links.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_warps = 4;

struct Warp {
  static constexpr int size = warp_size;
  __device__ static int lane() { return static_cast<int>(threadIdx.x) % size; }
  __device__ static float sum(float value) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(whole_warp, value, distance);
    }
    return value;
  }
};

template <class Op>
__device__ void apply(const Op& op, Index i) {
  op.apply(i, Warp());
}

// Each lane knows the best of its own columns, and only the winner looks for its next.
__device__ void apply(const TakeTop& op, Index i) {
  float* row = op.scores.row(i);
  float own = -INFINITY;
  NodeId own_column = 0;
  for (Index k = 0, stale = 1; k < op.top; ++k) {
    if (stale != 0) own = -INFINITY;
    for (Index c = Warp::lane(); stale != 0 && c < op.scores.columns; c += Warp::size) {
      if (row[c] > own) own = row[c], own_column = static_cast<NodeId>(c);
    }
    float best = own;
    NodeId column = own_column;
    for (int distance = Warp::size / 2; distance > 0; distance /= 2) {
      const float other = __shfl_xor_sync(whole_warp, best, distance);
      const NodeId its_column = __shfl_xor_sync(whole_warp, column, distance);
      if (other > best || (other == best && its_column < column)) best = other, column = its_column;
    }
    stale = column % Warp::size == Warp::lane() ? 1 : 0;
    if (stale == 0) continue;
    row[column] = -INFINITY;
    op.columns[i * op.top + k] = column;
    op.values[i * op.top + k] = best;
  }
}

template <class Op>
__global__ void each_item(const Op op) {
  const Index i = Index{blockIdx.x} * block_warps + threadIdx.x / warp_size;
  if (i < op.count) apply(op, i);
}

}  // namespace

void run(Context& context, const LinkOp& op) {
  std::visit(
      [&](const auto& each) {
        each_item<<<blocks_for(each.count, block_warps), block_warps * warp_size, 0,
                    stream(context)>>>(each);
      },
      op);
  check_launch("scoring links");
}

}  // namespace vicinal::cuda
