#pragma once

#include "vicinal/graph/csr.hpp"

namespace vicinal {

/// Each row sorted by column, with repeats in their given order. The entries must be in range.
Csr sorted_rows(Entries entries, bool mirrors);

}  // namespace vicinal
