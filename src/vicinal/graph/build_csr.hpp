#pragma once

#include "vicinal/graph/csr.hpp"

namespace vicinal {

/// Each row sorted by column, with repeats in their given order. The entries must be in range.
Csr sorted_rows(Entries entries, bool mirrors);

/// In the order of its rows. They last as long as its arrays.
Entries entries_of(const Csr& matrix);

/// A sum of hashes, which is zero if the square matrix equals its transpose. Those of its parts add
/// up to the whole's.
std::uint64_t asymmetry_of(const Csr& matrix);

}  // namespace vicinal
