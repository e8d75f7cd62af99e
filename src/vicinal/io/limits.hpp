// What the readers refuse, so that a damaged file cannot take all memory. docs/formats.md lists
// them.
#pragma once

#include <limits>

#include "vicinal/core/base.hpp"

namespace vicinal {

inline constexpr Index most_nodes = std::numeric_limits<NodeId>::max();
inline constexpr Index most_line_bytes = Index{256} << 20;
inline constexpr Index most_fields = Index{1} << 22;
inline constexpr Index most_name_bytes = 4096;
/// The commonest of a column get a feature each, unless it has more values than the second.
inline constexpr Index most_categories = 256;
inline constexpr Index most_spellings = 1 << 16;

/// A gzip file may unpack to this much, and beyond that to `most_packing` times what has been read.
inline constexpr Index freely_unpacked_bytes = Index{1} << 30;
inline constexpr Index most_packing = 500;
/// What deflate cannot exceed.
inline constexpr Index best_deflate_ratio = 1032;

}  // namespace vicinal
