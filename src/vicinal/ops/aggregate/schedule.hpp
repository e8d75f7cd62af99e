// The order and the pieces in which a sparse matrix's rows are worked through.
#pragma once

#include <cstdint>
#include <vector>

#include "vicinal/graph/csr.hpp"

namespace vicinal {

/// Consecutive entries of one row: the unit of work.
struct alignas(16) Chunk {
  static constexpr int length_bits = 16;
  static constexpr Index longest = (1 << length_bits) - 1;

  Index first_and_length;
  NodeId row;
  /// Where its partial result goes, or -1 if it is the whole row.
  std::int32_t slot;

  VICINAL_HOST_DEVICE Index first() const { return first_and_length >> length_bits; }
  VICINAL_HOST_DEVICE int length() const { return static_cast<int>(first_and_length & longest); }
};
static_assert(sizeof(Chunk) == 16, "a kernel reads a chunk with one load");

/// A row of several chunks. Its slots are consecutive and are combined in that order.
struct SplitRow {
  NodeId row;
  std::int32_t first_slot;
  std::int32_t slots;
};

struct Schedule {
  std::vector<Chunk> chunks;
  std::vector<SplitRow> split_rows;
  Index slots = 0;
};

struct ScheduleOptions {
  Index chunk_length;
  /// Each run of this many chunks is sorted, longest first. Chunks that share a warp then end
  /// together, while the visit order still holds from run to run.
  Index sort_window = 1;
};

/// Cuts the rows into chunks, in `order`; an empty order is 0, 1, 2, ...
Schedule make_schedule(const Csr& matrix, const std::vector<NodeId>& order,
                       ScheduleOptions options);

}  // namespace vicinal
