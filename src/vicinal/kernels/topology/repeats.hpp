// Dropout on edges draws by the ids of an edge's ends, and by which repeat of that edge it is.
// Repeats differ in nothing else, so each direction of a graph may number its own.
#pragma once

#include "vicinal/graph/csr.hpp"

namespace vicinal {

/// For each entry, how many before it in its row have the same column, as int32. Absent if no entry
/// is a repeat. The rows need not be sorted.
Tensor number_repeats(const Csr& matrix);

}  // namespace vicinal
