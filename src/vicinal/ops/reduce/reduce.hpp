// Sums over all rows, in an order that depends on the shape alone.
#pragma once

#include <algorithm>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// output = scale * the sum of the input's rows.
struct ColumnSum {
  ConstMatrix input;
  float* output;
  float scale = 1;
};

/// The rows are summed in this many slabs, and then the slabs.
inline Index column_sum_slabs(Index rows) {
  return std::clamp<Index>(rows / 512, 1, 1024);
}

inline Index column_sum_workspace_bytes(Index rows, Index columns) {
  return column_sum_slabs(rows) * columns * Index{sizeof(float)};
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
