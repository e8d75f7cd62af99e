// An operand may be smaller than the matrix that it meets. One row stands for all rows, and each of
// fewer columns for an equal run of them: a head.
#pragma once

#include "vicinal/kernels/columns.hpp"

namespace vicinal {

constexpr bool broadcasts(Index rows, Index columns, Index to_rows, Index to_columns) {
  return (rows == 1 || rows == to_rows) &&
         (columns == to_columns || (columns > 0 && to_columns > 0 && to_columns % columns == 0));
}

/// The operand's values at these columns of a row that is `width` wide.
template <class Columns>
VICINAL_HOST_DEVICE Pack<Columns::count> load_broadcast(const ConstAnyMatrix& operand, Index row,
                                                        const Columns& columns, Index width) {
  const ConstAnyRow from = operand.row(operand.rows == 1 ? 0 : row);
  if (operand.columns == width) return columns.load(from);
  Pack<Columns::count> pack;
  const auto heads = static_cast<std::uint32_t>(operand.columns);
  const std::uint32_t span = static_cast<std::uint32_t>(width) / heads;
  VICINAL_EACH_COLUMN
  for (int i = 0; i < Columns::count; ++i) {
    const std::uint32_t head = heads == 1 ? 0 : static_cast<std::uint32_t>(columns.index(i)) / span;
    pack[i] = from[head < heads ? head : 0];
  }
  return pack;
}

namespace reference {

inline double broadcast_at(ConstAnyMatrix operand, Index row, Index column, Index width) {
  return operand.row(operand.rows == 1 ? 0 : row)[column / (width / operand.columns)];
}

}  // namespace reference
}  // namespace vicinal
