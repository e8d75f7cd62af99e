#include "vicinal/runtime/hazards.hpp"

#include <algorithm>

namespace vicinal {

void Footprint::add(std::vector<Range>& ranges, const Storage& storage) {
  const auto first = reinterpret_cast<std::uintptr_t>(storage.data.get());
  if (storage.bytes > 0) ranges.push_back({first, first + storage.bytes});
}

void Footprint::occupy(const void* object) {
  const auto first = reinterpret_cast<std::uintptr_t>(object);
  if (object != nullptr) writes_.push_back({first, first + 1});
}

bool Footprint::conflicts_with(const Footprint& other) const {
  const auto meet = [](const std::vector<Range>& some, const std::vector<Range>& others) {
    return std::ranges::find_first_of(some, others, [](Range a, Range b) {
             return a.first < b.end && b.first < a.end;
           }) != some.end();
  };
  return meet(writes_, other.writes_) || meet(writes_, other.reads_) || meet(reads_, other.writes_);
}

std::vector<std::vector<Index>> dependencies(const std::vector<Footprint>& steps) {
  std::vector<std::vector<Index>> after(steps.size());
  for (Index step = 0; step < std::ssize(steps); ++step) {
    std::vector<bool> is_awaited(step);
    for (Index earlier = step - 1; earlier >= 0; --earlier) {
      if (!is_awaited[earlier]) {
        if (!steps[step].conflicts_with(steps[earlier])) continue;
        after[step].push_back(earlier);
      }
      for (const Index place : after[earlier]) is_awaited[place] = true;
    }
  }
  return after;
}

}  // namespace vicinal
