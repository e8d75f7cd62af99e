#include <algorithm>

#include "vicinal/comm/fetch.hpp"
#include "vicinal/core/cuda.hpp"

namespace vicinal::cuda {
namespace {

constexpr int rows_in_flight = 4;

// The lanes along x walk a row, 16 bytes each, and threadIdx.y picks four rows at a time, whose
// loads all start before the first store.
__global__ __launch_bounds__(fetch_threads) void fetch_rows(const __grid_constant__ RowFetch op) {
  const Index vectors = ceil_div(op.output.columns, 4);
  const Index step = Index{gridDim.x} * blockDim.y * rows_in_flight;
  for (Index first = (Index{blockIdx.x} * blockDim.y + threadIdx.y) * rows_in_flight;
       first < op.output.rows; first += step) {
    std::array<const float4*, rows_in_flight> sources{};
#pragma unroll
    for (int i = 0; i < rows_in_flight; ++i) {
      const RemoteRow from = op.rows[first + i < op.output.rows ? first + i : first];
      sources[i] =
          reinterpret_cast<const float4*>(op.peers.bases[from.owner] + from.row * op.peers.stride);
    }
    for (Index vector = threadIdx.x; vector < vectors; vector += blockDim.x) {
      std::array<float4, rows_in_flight> values{};
#pragma unroll
      for (int i = 0; i < rows_in_flight; ++i) values[i] = __ldcg(sources[i] + vector);
#pragma unroll
      for (int i = 0; i < rows_in_flight; ++i) {
        if (first + i >= op.output.rows) break;
        reinterpret_cast<float4*>(op.output.row(first + i))[vector] = values[i];
      }
    }
  }
}

constexpr int summing_threads = 256;

// A thread to each value of a part, and when the sums are taken, a row of blocks to each part.
__global__ void sum_peers(const __grid_constant__ PeerSum op, Index part) {
  const int owner = op.takes ? static_cast<int>(blockIdx.y) : op.rank;
  const Index place = Index{blockIdx.x} * summing_threads + threadIdx.x;
  const Index i = owner * part + place;
  if (place >= part || i >= op.count) return;
  if (op.takes) {
    if (owner != op.rank) op.values[op.rank][i] = __ldcg(op.values[owner] + i);
    return;
  }
  float sum = 0;
  for (int peer = 0; peer < op.ranks; ++peer) sum += __ldcg(op.values[peer] + i);
  op.values[op.rank][i] = sum;
}

}  // namespace

void run(Context& context, const PeerSum& op) {
  if (op.count == 0) return;
  const Index part = ceil_div(op.count, op.ranks);
  const dim3 grid(blocks_for(part, summing_threads), op.takes ? op.ranks : 1);
  sum_peers<<<grid, summing_threads, 0, stream(context)>>>(op, part);
  check_launch("summing over ranks");
}

void run(Context& context, const RowFetch& op) {
  int lanes = 1;
  while (lanes < warp_size && Index{4} * lanes < op.output.columns) lanes *= 2;
  const dim3 block(lanes, fetch_threads / lanes);
  const Index blocks = std::min(fetch_blocks(context, op.link),
                                ceil_div(op.output.rows, Index{block.y} * rows_in_flight));
  fetch_rows<<<static_cast<unsigned>(blocks), block, 0, stream(context)>>>(op);
  check_launch("fetching rows");
}

}  // namespace vicinal::cuda
