// A network on each edge, such as EdgeConv's MLP, runs on a tile of the edges at a time: gather,
// GEMM and reduce. So no value has a row for each edge.
#pragma once

#include "vicinal/import/algorithms.hpp"

namespace vicinal::imported {

/// Empty unless the updates come from such a network, fill several tiles, and have targets that
/// follow from integer inputs alone.
Array scatter_in_tiles(const Scatter& scatter);

}  // namespace vicinal::imported
