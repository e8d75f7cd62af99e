// What every plan of a network has in common: its values by number, and each layer's rule.
#pragma once

#include <string_view>
#include <unordered_map>

#include "vicinal/import/network.hpp"

namespace vicinal::imported {

/// It points into the network.
struct Schedule {
  static constexpr int left_out = -1;

  struct Slot {
    std::string_view name;
    int readers = 0;  ///< of its elements, and not only its shape
    /// It leads to two scatters, or to one and past it to an output.
    bool has_several_uses = false;
  };

  struct Step {
    const Layer* layer;
    const Rule* rule;  ///< null if Vicinal lacks it
    std::vector<int> inputs = {};
    std::vector<int> outputs = {};
  };

  explicit Schedule(const Network& network);

  std::vector<Slot> slots;
  std::unordered_map<std::string_view, int> numbers;
  std::vector<Step> steps;
};

/// Of a model's network and its subgraphs, each made when it is first lowered.
using Schedules = std::map<const Network*, Schedule>;

}  // namespace vicinal::imported
