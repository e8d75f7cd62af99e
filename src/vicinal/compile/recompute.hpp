// Trades time for memory: a value is dropped between its uses, and its steps run again.
#pragma once

#include <vector>

#include "vicinal/compile/program.hpp"

namespace vicinal::ir {

struct StepSize {
  Index time;  ///< in any unit
  Index workspace_bytes;
  std::vector<Index> output_bytes;  ///< 0 for one that lies outside the arena
};

/// Places in `steps`: each of them in order, with earlier ones repeated in between, so that about
/// `budget` bytes are held at once, or as few as can be. `kept` values last beyond the steps.
std::vector<Index> order_within(Index budget, const std::vector<const Step*>& steps,
                                const std::vector<StepSize>& sizes, const std::vector<Value>& kept);

}  // namespace vicinal::ir
