// The kernels that read other ranks' memory by pointer.
#pragma once

#include "vicinal/comm/communicator.hpp"

namespace vicinal {

/// Copies the listed rows, one after another, to the output. On a GPU all rows must be aligned.
struct RowFetch {
  const RemoteRow* rows;
  PeerRows peers;
  Matrix output;
  Link link;  ///< a slow one is filled by a few blocks, which leaves the GPU to compute
};

void run(Context& context, const RowFetch& op);

/// One of the two halves of an all-reduce among GPUs. Each rank sums a part of every rank's values,
/// in the order of the ranks; and then takes the others' sums.
struct PeerSum {
  std::array<float*, PeerRows::most_ranks> values;
  int ranks;
  int rank;
  Index count;
  bool takes = false;
};

namespace cuda {
void run(Context& context, const RowFetch& op);
void run(Context& context, const PeerSum& op);

inline constexpr int fetch_threads = 1024;

/// Enough blocks to keep the link's bandwidth times its latency in flight.
inline Index fetch_blocks(const Context& context, Link link) {
  if (link == Link::memory) return Index{2} * context.info().processors;
  return link == Link::host ? 8 : 32;
}
}  // namespace cuda

}  // namespace vicinal
