#pragma once

#include <algorithm>

#include "vicinal/core/cost.hpp"
#include "vicinal/kernels/spmm/plan.hpp"

namespace vicinal {

struct SparseSize {
  Index rows;
  Index columns;
  Index entries;
  bool has_values;  ///< one for each entry, read or written
};

/// Of an op that reads, for each entry of a sparse matrix, the row that its column names.
inline Cost spmm_cost(SparseSize matrix, RowSize row) {
  const Index per_entry = matrix.has_values ? 2 : 1;
  const Index row_bytes = row.width * size_of(row.dtype);
  const Index distinct = std::min(matrix.columns, matrix.entries);
  return {.flops = per_entry * matrix.entries * row.width,
          .bytes = 4 * per_entry * matrix.entries + distinct * row_bytes +
                   matrix.rows * (row_bytes + Index{sizeof(Chunk)}),
          .reread_bytes = (matrix.entries - distinct) * row_bytes};
}

}  // namespace vicinal
