// The generators behind the shapes.
#pragma once

#include <functional>
#include <utility>

#include "vicinal/core/random.hpp"
#include "vicinal/graph/generate.hpp"

namespace vicinal {

/// The ends of the undirected edge of that number, before the ids are shuffled. It serves all
/// threads.
using DrawPair = std::function<std::pair<Index, Index>(Index number, RandomKey key)>;

DrawPair wiring_of(const GraphShape& shape, RandomKey key);

}  // namespace vicinal
