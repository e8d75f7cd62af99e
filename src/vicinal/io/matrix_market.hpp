#pragma once

#include "vicinal/io/entries.hpp"
#include "vicinal/io/table.hpp"

namespace vicinal {

/// By its banner, or else by its name.
bool is_matrix_market(const Path& path);

/// Reads coordinate and array files of real, integer or pattern entries: 0-based, with symmetric
/// ones mirrored, and without an array's zeros. All is checked, and a part is kept.
Entries read_matrix_market(const Path& path, const TextOptions& options = {},
                           bool may_be_infinite = false, FilePart part = {});

}  // namespace vicinal
