// One rank of a job, run without the others. It does all of its own work, and its rows take as long
// to arrive as a link of some speed would need. Their values mean nothing.
#pragma once

#include "vicinal/comm/communicator.hpp"

namespace vicinal::cli {

struct StatedLink {
  double bytes_a_second;   ///< into one rank
  double latency_seconds;  ///< of each piece of a halo, and of each half of a sum
  Index bytes = 0;         ///< that have come so far
};

/// So that the rank plans for that link.
void set_link(Communicator& communicator, const StatedLink& link);

/// From now on it needs no other rank. The link must outlive it.
void leave_alone(Communicator& communicator, StatedLink& link);

}  // namespace vicinal::cli
