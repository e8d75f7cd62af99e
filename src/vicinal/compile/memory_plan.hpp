// Places buffers in one arena, so that those whose lifetimes do not meet share bytes.
#pragma once

#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// A buffer that is in use from step `first` to step `last`, both included.
struct Lifetime {
  Index bytes;
  Index first;
  Index last;
};

struct MemoryPlan {
  static constexpr Index alignment = 256;

  std::vector<Index> offsets;  ///< for each buffer
  Index bytes = 0;
};

/// The largest buffer goes first, and each takes the lowest place that is free for its lifetime.
MemoryPlan plan_memory(const std::vector<Lifetime>& buffers);

}  // namespace vicinal
