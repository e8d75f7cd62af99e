// The rows or edges that the CPU's interpreter has in its registers, and the loops over them.
#pragma once

#include <type_traits>
#include <vector>

#include "vicinal/core/simd.hpp"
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

/// Calls `body<Count>(first)` for runs of columns that fit in registers. Eight divides the width.
template <class Body>
void in_runs(Index width, const Body& body) {
  Index first = 0;
  for (; first + 64 <= width; first += 64) body.template operator()<64>(first);
  for (; first + 32 <= width; first += 32) body.template operator()<32>(first);
  for (; first < width; first += 8) body.template operator()<8>(first);
}

/// std::copy_n moves half vectors, and a load of the whole then waits for both.
template <int Count>
void copy_floats(const float* from, float* to) {
#pragma GCC unroll 8
  for (int first = 0; first < Count; first += 8) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < 8; ++i) to[first + i] = from[first + i];
  }
}

/// Sums of `Count` columns. As plain floats, GCC would clear and copy them on the stack.
template <int Count>
class ColumnSums {
 public:
  void add(float factor, const float* terms) {
#pragma GCC unroll 8
    for (int at = 0; at < Count / 8; ++at) {
      sums_[at] += factor * reinterpret_cast<const LooseVector*>(terms)[at];
    }
  }

  void write(float* to) const {
#pragma GCC unroll 8
    for (int at = 0; at < Count / 8; ++at) reinterpret_cast<LooseVector*>(to)[at] = sums_[at];
  }

 private:
  LooseVector sums_[Count / 8]{};  // NOLINT(*-avoid-c-arrays)
};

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
