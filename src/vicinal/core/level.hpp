#pragma once

#include <cstdint>

namespace vicinal {

/// What a data set has labels on, and a model gives logits for. Links count as edges.
enum class Level : std::uint8_t { nodes, edges, graphs };

/// "node", "edge" or "graph".
constexpr const char* noun_of(Level level) {
  return level == Level::nodes ? "node" : level == Level::edges ? "edge" : "graph";
}

}  // namespace vicinal
