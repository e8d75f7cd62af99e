// The order in which a program's steps run, and where their values lie.
#pragma once

#include <vector>

#include "vicinal/runtime/bindings.hpp"
#include "vicinal/runtime/op.hpp"

namespace vicinal {

struct Arrangement {
  /// With `room`, the ranks make theirs together. If the arena would be larger on any, they all run
  /// some steps again in place of keeping their values; unless that would not fit either.
  /// Otherwise it may take up to `slack` bytes more, so that few steps wait only to reuse memory.
  Arrangement(const std::vector<const ir::Step*>& steps, const std::vector<Op>& ops,
              const std::vector<ir::Value>& results, const Bindings& bindings,
              std::optional<Index> room, Index slack);

  std::vector<Index> order;  ///< of places among the steps
  ir::Placement placement;
  bool took_slack = false;
};

}  // namespace vicinal
