// How a region's work on a batch of edges is laid out in a lane's registers.
#pragma once

#include <vector>

#include "vicinal/ir/region.hpp"

namespace vicinal::ir {

/// The lanes of a head add up their sums over channels between one stage and the next, for all the
/// batch at once. All else comes as late as it can, so that little is held meanwhile.
struct RegionStages {
  explicit RegionStages(const Region& region);

  std::vector<bool> varies;  ///< of each instruction: from edge to edge
  std::vector<int> stage;    ///< of each that does: the first in which it is there
  int last = 0;              ///< which has the sinks
  int batch = 1;             ///< edges in flight
  int blocks = 1;            ///< that a multiprocessor must have the registers for
};

}  // namespace vicinal::ir
