#pragma once

#include "vicinal/halo/halo_plan.hpp"

namespace vicinal {

/// Copies the listed rows, one after another, to the output. On a GPU all rows must be aligned.
struct RowFetch {
  const RemoteRow* rows;
  PeerRows peers;
  Matrix output;
  Link link;  ///< a slow one is filled by a few blocks, which leaves the GPU to compute
};

void run(Context& context, const RowFetch& op);

namespace cuda {
void run(Context& context, const RowFetch& op);

inline constexpr int fetch_threads = 1024;

/// Enough blocks to keep the link's bandwidth times its latency in flight.
inline Index fetch_blocks(const Context& context, Link link) {
  if (link == Link::memory) return Index{2} * context.info().processors;
  return link == Link::host ? 8 : 16;
}
}  // namespace cuda

}  // namespace vicinal
