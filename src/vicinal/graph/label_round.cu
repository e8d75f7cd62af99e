#include <cuda/atomic>
#include <cuda/std/limits>

#include "vicinal/core/cuda.hpp"
#include "vicinal/graph/label_round.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 256;

// A thread to each node.
__global__ void add_volumes(const LabelRound round) {
  const Index node = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (node >= round.nodes) return;
  ::cuda::atomic_ref<Index, ::cuda::thread_scope_device>(round.volumes[round.labels[node]])
      .fetch_add(round.graph.length(node), ::cuda::memory_order_relaxed);
}

// A warp to each node and a lane to each voter, so that one instruction counts the votes.
__global__ void choose_labels(const LabelRound round) {
  const Index node = (Index{blockIdx.x} * block_threads + threadIdx.x) / warp_size;
  const auto lane = static_cast<int>(threadIdx.x % warp_size);
  if (node >= round.nodes) return;
  const int voters = round.voters(node);
  const NodeId label = lane < voters ? round.vote(node, lane) : -1;
  const int votes = __popc(__match_any_sync(whole_warp, label));
  Index best = lane < voters ? round.score(node, label, votes, voters)
                             : ::cuda::std::numeric_limits<Index>::min();
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    const Index other = __shfl_xor_sync(whole_warp, best, distance);
    best = other > best ? other : best;
  }
  if (lane == 0) {
    round.next_labels[node] = voters > 0 ? LabelRound::label_of(best) : round.labels[node];
  }
}

}  // namespace

void run_round(Context& context, const LabelRound& round) {
  static_assert(LabelRound::most_voters == warp_size);
  add_volumes<<<blocks_for(round.nodes, block_threads), block_threads, 0, stream(context)>>>(round);
  choose_labels<<<blocks_for(round.nodes, block_threads / warp_size), block_threads, 0,
                  stream(context)>>>(round);
  check_launch("label propagation");
}

}  // namespace vicinal::cuda
