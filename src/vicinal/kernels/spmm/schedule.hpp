// The order and the pieces in which a sparse matrix's rows are worked through.
#pragma once

#include <cstdint>
#include <vector>

#include "vicinal/graph/csr.hpp"
#include "vicinal/kernels/spmm/chunk.hpp"

namespace vicinal {

struct Schedule {
  Tensor chunks;      ///< host records of Chunk
  Tensor split_rows;  ///< and of SplitRow
  Index slots = 0;
};

struct ColumnRange {
  Index first;
  Index end;
};

struct EntryRange {
  Index first;
  Index end;

  Index size() const { return end - first; }
};

/// Of a row that is sorted by column.
EntryRange entries_in(const CsrView& matrix, Index row, ColumnRange columns);

/// Throws an InputError unless the matrix can be cut into chunks of this length.
void require_chunkable(const Csr& matrix, Index chunk_length);

struct ScheduleOptions {
  Index chunk_length;
  /// Each run of this many chunks is sorted, longest first. Chunks that share a warp then end
  /// together, while the visit order still holds from run to run.
  Index sort_window = 1;
  /// A pass that does not start at column 0 visits only the rows that have entries in it.
  ColumnRange columns;
  bool resumes = false;  ///< another kernel has begun every row's total
};

/// Cuts the rows into chunks, in `order`; an empty order is 0, 1, 2, ...
Schedule make_schedule(const Csr& matrix, const std::vector<NodeId>& order,
                       ScheduleOptions options);

}  // namespace vicinal
