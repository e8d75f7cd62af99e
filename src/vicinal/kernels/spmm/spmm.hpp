// A sparse matrix times a dense one: each output row reduces the input rows that a sparse row
// names. It serves sums and extremes over neighbours, their gradients, and sparse features.
#pragma once

#include <cmath>
#include <cstdint>

#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"
#include "vicinal/kernels/spmm/schedule.hpp"

namespace vicinal {

enum class Reduction : std::uint8_t { sum, extreme };

/// Weights that are a factor of the entry's row times one of its column. Null stands for ones.
struct Scales {
  const float* rows = nullptr;
  const float* columns = nullptr;

  VICINAL_HOST_DEVICE float of_row(Index i) const { return rows != nullptr ? rows[i] : 1; }
  VICINAL_HOST_DEVICE float of_column(Index i) const { return columns != nullptr ? columns[i] : 1; }
};

struct Spmm {
  Reduction reduce = Reduction::sum;
  float sign = 1;                  ///< of an extreme: 1 for the largest, -1 for the smallest
  const float* weights = nullptr;  ///< for each entry; null when all are 1
  ConstAnyMatrix input = {};       ///< read at each entry's column
  /// The result is row_scale[r] * total + (self_weight + *self_extra) * self[r], as far as they are
  /// there.
  const float* row_scale = nullptr;
  float self_weight = 1;
  const float* self_extra = nullptr;
  const float* loops = nullptr;  ///< each total has self[r] too, times this and `scales`
  ConstAnyMatrix self = {};      ///< it may end before the output does
  Epilogue epilogue = {};
  AnyMatrix output = {};
  Scales scales = {};      ///< the weights again, for the entries of dense blocks
  CrossEntropy loss = {};  ///< of the output, in place; only a GPU without a halo takes one

  bool aligned() const {
    return input.aligned && self.aligned && output.aligned && epilogue.aligned();
  }
  /// A warp must hold the whole row.
  bool could_take_loss() const {
    return reduce == Reduction::sum && aligned() && output.columns <= 128;
  }
};

// A reducer starts at `identity`, takes each term with `step`, and joins two chunks with `merge`.
// `close` gives a whole row's value.

struct SumReducer {
  static constexpr bool ignores_zeros = true;  ///< a term of zeros changes nothing
  static constexpr float identity = 0;

  VICINAL_HOST_DEVICE static float step(float total, float weight, float input, float /*sign*/) {
    return total + weight * input;
  }
  VICINAL_HOST_DEVICE static float merge(float a, float b) { return a + b; }
  template <class Columns>
  VICINAL_HOST_DEVICE static void close(const Spmm& /*spmm*/, Index /*row*/, bool /*empty*/,
                                        const Columns& /*columns*/,
                                        Pack<Columns::count>& /*totals*/) {}
};

/// The smallest is the largest with signs changed.
struct ExtremeReducer : SumReducer {
  static constexpr bool ignores_zeros = false;
  static constexpr float identity = -INFINITY;

  VICINAL_HOST_DEVICE static float step(float total, float weight, float input, float sign) {
    return merge(total, sign * weight * input);
  }
  /// A NaN wins, as in PyTorch.
  VICINAL_HOST_DEVICE static float merge(float a, float b) { return b > a || b != b ? b : a; }
  template <class Columns>
  VICINAL_HOST_DEVICE static void close(const Spmm& spmm, Index /*row*/, bool empty,
                                        const Columns& /*columns*/, Pack<Columns::count>& totals) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] = empty ? 0 : spmm.sign * totals[i];
  }
};

/// Calls `body` with a value of the reducer's type.
template <class Body>
void with_reducer(Reduction reduce, const Body& body) {
  reduce == Reduction::sum ? body(SumReducer()) : body(ExtremeReducer());
}

/// A schedule as kernels see it, with room for the partial results of split rows.
struct Traversal {
  const NodeId* indices;
  const Chunk* chunks;
  Index chunk_count;
  const SplitRow* split_rows;
  Index split_row_count;
  Matrix partials;
  Matrix carry = {};  ///< each row's totals between passes: the output, unless that is 16-bit
};

/// Turns a whole row's totals into its result.
template <class Reducer, class Columns>
VICINAL_HOST_DEVICE void close_row(const Spmm& spmm, Index row, bool empty, const Columns& columns,
                                   Pack<Columns::count>& totals) {
  Reducer::close(spmm, row, empty, columns, totals);
  const float row_scale = spmm.row_scale != nullptr ? spmm.row_scale[row] : 1;
  if (spmm.row_scale != nullptr) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] *= row_scale;
  }
  if (spmm.self && row < spmm.self.rows) {
    const float scale =
        spmm.self_weight + (spmm.self_extra != nullptr ? *spmm.self_extra : 0) +
        (spmm.loops != nullptr ? row_scale * spmm.loops[row] * spmm.scales.of_column(row) : 0);
    const Pack<Columns::count> self = columns.load(spmm.self.row(row));
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] += scale * self[i];
  }
  spmm.epilogue.apply(row, columns, totals);
}

template <class Reducer, class Columns>
VICINAL_HOST_DEVICE void finish_row(const Spmm& spmm, Index row, bool empty, const Columns& columns,
                                    Pack<Columns::count>& totals) {
  close_row<Reducer>(spmm, row, empty, columns, totals);
  columns.store(spmm.output.row(row), totals);
}

/// Joins the totals of the passes before this one, if there were any.
template <class Reducer, class Columns>
VICINAL_HOST_DEVICE void resume_row(const Traversal& traversal, Index row, RowPart part,
                                    const Columns& columns, Pack<Columns::count>& totals) {
  if (part != RowPart::middle && part != RowPart::last) return;
  const Pack<Columns::count> before = columns.load(traversal.carry.row(row));
  VICINAL_EACH_COLUMN
  for (int i = 0; i < Columns::count; ++i) totals[i] = Reducer::merge(before[i], totals[i]);
}

/// Only the row's last pass finishes it.
template <class Reducer, class Columns>
VICINAL_HOST_DEVICE void finish_part(const Spmm& spmm, const Traversal& traversal, Index row,
                                     RowPart part, bool empty, const Columns& columns,
                                     Pack<Columns::count>& totals) {
  resume_row<Reducer>(traversal, row, part, columns, totals);
  if (part == RowPart::first || part == RowPart::middle) {
    return columns.store(traversal.carry.row(row), totals);
  }
  finish_row<Reducer>(spmm, row, empty, columns, totals);
}

template <class Reducer, class Columns>
VICINAL_HOST_DEVICE void finish_chunk(const Spmm& spmm, const Traversal& traversal,
                                      const Chunk& chunk, const Columns& columns,
                                      Pack<Columns::count>& totals) {
  if (chunk.slot >= 0) return columns.store(traversal.partials.row(chunk.slot), totals);
  finish_part<Reducer>(spmm, traversal, chunk.row, chunk.part(), chunk.length() == 0, columns,
                       totals);
}

template <class Reducer, class Columns>
VICINAL_HOST_DEVICE void finish_split_row(const Spmm& spmm, const Traversal& traversal,
                                          SplitRow split, const Columns& columns) {
  if (split.slots == 0) return;
  Pack<Columns::count> totals = columns.load(traversal.partials.row(split.first_slot));
#ifdef __CUDA_ARCH__
#pragma unroll 16  // a hub has hundreds, and one thread waits for them all
#endif
  for (int slot = 1; slot < split.slots; ++slot) {
    const Pack<Columns::count> partial =
        columns.load(traversal.partials.row(split.first_slot + slot));
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] = Reducer::merge(totals[i], partial[i]);
  }
  finish_part<Reducer>(spmm, traversal, split.row, split.part, false, columns, totals);
}

}  // namespace vicinal
