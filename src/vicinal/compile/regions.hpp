#pragma once

#include "vicinal/compile/fusion.hpp"
#include "vicinal/compile/program.hpp"

namespace vicinal::ir {

/// One step for these nodes and all that is not stored behind them. They are one node on rows, or
/// sinks on the edges of one graph. Throws an InputError that names what one kernel cannot hold.
Step region_of(const std::vector<const Node*>& roots, const Fusion& fusion);

}  // namespace vicinal::ir
