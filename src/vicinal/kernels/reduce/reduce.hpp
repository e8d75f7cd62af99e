// Sums down the columns, in an order that depends on the shape alone.
#pragma once

#include <algorithm>

#include "vicinal/core/context.hpp"
#include "vicinal/kernels/reduce/broadcast.hpp"

namespace vicinal {

/// What is summed: the input, times the factor if there is one. The factor may broadcast.
struct Terms {
  ConstAnyMatrix input;
  ConstAnyMatrix factor = {};

  template <class Columns>
  VICINAL_HOST_DEVICE Pack<Columns::count> load(Index row, const Columns& columns) const {
    Pack<Columns::count> values = columns.load(input.row(row));
    if (!factor) return values;
    const Pack<Columns::count> factors = load_broadcast(factor, row, columns, input.columns);
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) values[i] *= factors[i];
    return values;
  }
};

/// output = the sum of all rows.
struct ColumnSum {
  Terms terms;
  float* output;
};

/// The rows are summed in this many slabs, and then the slabs.
inline Index column_sum_slabs(Index rows) {
  return std::clamp<Index>(rows / 512, 1, 1024);
}

inline Index column_sum_workspace_bytes(Index rows, Index columns) {
  return scratch_bytes(column_sum_slabs(rows), columns);
}

void run(Context& context, const ColumnSum& op, const Storage& workspace);

namespace cpu {
void run(Context& context, const ColumnSum& op, Matrix slabs);
}  // namespace cpu

namespace cuda {
void run(Context& context, const ColumnSum& op, Matrix slabs);
}  // namespace cuda

namespace reference {
void run(const ColumnSum& op);
}  // namespace reference

}  // namespace vicinal
