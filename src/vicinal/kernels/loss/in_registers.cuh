// The cross-entropy of a row that the kernel of the last layer still holds.
#pragma once

#include <cmath>

#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/loss/loss.hpp"

namespace vicinal::cuda {

/// Turns logits into their gradient. The row lies in a group of neighbouring `lanes`, all of which
/// call this; `column_of(i)` is past the row's end for a value that does not count.
template <class Values, class ColumnOf>
__device__ void take_loss(const CrossEntropy& op, Index row, int lanes, const ColumnOf& column_of,
                          Values& values) {
  constexpr int count = std::tuple_size_v<Values>;
  if (op.split[row] != Part::train) {
    if (column_of(0) == 0) op.losses[row] = 0;
    values = {};
    return;
  }
  const auto lane = static_cast<int>((threadIdx.y * blockDim.x + threadIdx.x) % warp_size);
  const unsigned group = whole_warp >> (warp_size - lanes) << (lane & -lanes);
  const auto across_row = [&](float value, const auto& join) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      value = join(value, __shfl_xor_sync(group, value, distance));
    }
    return value;
  };
  const int label = op.labels[row];
  float top = -INFINITY;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if (column_of(i) >= op.logits.columns) values[i] = -INFINITY;
    top = fmaxf(top, values[i]);
  }
  top = across_row(top, [](float a, float b) { return fmaxf(a, b); });
  float total = 0;
  float at_label = 0;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if (column_of(i) == label) at_label = values[i] - top;
    total += values[i] = expf(values[i] - top);
  }
  total = across_row(total, [](float a, float b) { return a + b; });
  at_label = across_row(at_label, [](float a, float b) { return a + b; });
  if (column_of(0) == 0) op.losses[row] = logf(total) - at_label;
  const float factor = op.scale / total;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    values[i] = values[i] * factor - (column_of(i) == label ? op.scale : 0);
  }
}

}  // namespace vicinal::cuda
