// One rank of a job, run without the others. It does all of its own work, and its rows take as long
// to arrive as a link of some speed would need. Their values mean nothing.
#pragma once

#include "vicinal/comm/communicator.hpp"
#include "vicinal/halo/partition.hpp"

namespace vicinal::cli {

struct StatedLink {
  double bytes_a_second;   ///< into one rank
  double latency_seconds;  ///< of each piece of a halo, and of each half of a sum
  Index bytes = 0;         ///< that have come so far
};

JobLayout layout_on(const StatedLink& link);

/// The link must outlive it.
Communicator lone_rank(Context& context, const Partition& partition, int rank, StatedLink& link);

}  // namespace vicinal::cli
