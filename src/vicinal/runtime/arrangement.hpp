// The order in which a program's steps run, and where their values lie.
#pragma once

#include <vector>

#include "vicinal/runtime/bindings.hpp"
#include "vicinal/runtime/op.hpp"

namespace vicinal {

/// Memory that an arena may add, where there is room, so that few steps wait only to reuse a
/// buffer.
struct Slack {
  Index bytes;
  Index spare_bytes;  ///< an arena of up to this size is there already

  Index cost_of(const ir::Placement& placement) const {
    return placement.bytes() > spare_bytes ? placement.bytes() : 0;
  }
};

struct Arrangement {
  /// With `room`, the ranks make theirs together. If the arena would be larger on any, they all run
  /// some steps again in place of keeping their values; unless that would not fit either.
  Arrangement(const std::vector<const ir::Step*>& steps, const std::vector<Op>& ops,
              const std::vector<ir::Value>& results, const Bindings& bindings,
              std::optional<Index> room, Slack slack);

  std::vector<Index> order;  ///< of places among the steps
  ir::Placement placement;
};

}  // namespace vicinal
