// The rows or edges that the CPU's interpreter has in its registers, and the loops over them.
#pragma once

#include <type_traits>
#include <vector>

#include "vicinal/kernels/columns.hpp"
#include "vicinal/kernels/region/arguments.hpp"

namespace vicinal::region {

/// Consecutive edges of a tile that belong to one chunk.
struct Segment {
  Chunk chunk;
  Index first;
  Index count;
  bool opens;
  bool closes;
};

struct Tile {
  explicit Tile(Index most) : rows(most), nodes(most), entries(most), edges(most) {}

  Index count = 0;
  std::vector<Index> rows;
  std::vector<Index> nodes;
  std::vector<Index> entries;
  std::vector<Index> edges;  ///< their ids
  std::vector<Segment> segments;
};

/// Calls `body(i)` below `count`. Heads are often eight wide, which would never fill a longer
/// vector.
template <class Body>
void each_float(Index count, const Body& body) {
  Index first = 0;
  for (; first + 8 <= count; first += 8) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < 8; ++i) body(first + i);
  }
  for (; first < count; ++first) body(first);
}

/// Calls `body` with the count, as a constant where it is so small that a loop would cost more than
/// its work.
template <class Body>
void with_count(Index count, const Body& body) {
  if (count == 1) return body(std::integral_constant<Index, 1>());
  if (count == 8) return body(std::integral_constant<Index, 8>());
  if (count == 16) return body(std::integral_constant<Index, 16>());
  body(count);
}

}  // namespace vicinal::region
