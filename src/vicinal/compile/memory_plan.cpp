#include "vicinal/compile/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace vicinal {

MemoryPlan plan_memory(const std::vector<Lifetime>& buffers) {
  std::vector<Index> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return buffers[a].bytes > buffers[b].bytes; });

  MemoryPlan plan{.offsets = std::vector<Index>(buffers.size())};
  std::multimap<Index, Lifetime> placed;  // by offset
  for (const Index id : order) {
    const Lifetime& buffer = buffers[id];
    Index offset = 0;
    for (const auto& [start, other] : placed) {
      if (other.last < buffer.first || buffer.last < other.first) continue;
      if (offset + buffer.bytes <= start) break;
      offset = std::max(offset, round_up(start + other.bytes, MemoryPlan::alignment));
    }
    placed.emplace(offset, buffer);
    plan.offsets[id] = offset;
    plan.bytes = std::max(plan.bytes, offset + buffer.bytes);
  }
  return plan;
}

}  // namespace vicinal
