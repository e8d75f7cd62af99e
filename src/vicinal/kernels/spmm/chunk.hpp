// The units of work on a sparse matrix. NVRTC reads this file too.
#pragma once

#include "vicinal/core/base.hpp"

namespace vicinal {

/// Which of a row's entries one pass over the matrix takes. The totals so far are carried
/// from pass to pass.
enum class RowPart : std::uint8_t { all, first, middle, last };

/// Consecutive entries of one row: the unit of work.
struct alignas(16) Chunk {
  static constexpr int length_bits = 16;
  static constexpr Index longest = (1 << length_bits) - 1;

  Index first_and_length;
  NodeId row;
  /// Where its partial result goes, or `whole_row` if it is all that the pass takes of the row.
  std::int32_t slot;

  VICINAL_HOST_DEVICE static Chunk of(Index first, Index length, NodeId row, Index slot) {
    return {first << length_bits | length, row, static_cast<std::int32_t>(slot)};
  }
  VICINAL_HOST_DEVICE static Index whole_row(RowPart part) { return -1 - static_cast<Index>(part); }
  VICINAL_HOST_DEVICE RowPart part() const { return static_cast<RowPart>(-1 - slot); }

  VICINAL_HOST_DEVICE Index first() const { return first_and_length >> length_bits; }
  VICINAL_HOST_DEVICE int length() const { return static_cast<int>(first_and_length & longest); }
};
static_assert(sizeof(Chunk) == 16, "a kernel reads a chunk with one load");

/// A row of several chunks. Its slots are consecutive and are combined in that order. One with
/// none is padding.
struct SplitRow {
  NodeId row;
  std::int32_t first_slot;
  std::int32_t slots;
  RowPart part = RowPart::all;
};

}  // namespace vicinal
