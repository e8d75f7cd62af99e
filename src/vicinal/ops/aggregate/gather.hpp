// The one computation behind every aggregation, its gradient, and sparse features times weights:
// each output row folds the input rows that a sparse matrix's row names.
#pragma once

#include <cmath>
#include <cstdint>

#include "vicinal/ops/aggregate/schedule.hpp"
#include "vicinal/ops/pointwise/epilogue.hpp"

namespace vicinal {

enum class Fold : std::uint8_t { sum, extreme, count_ties, route_gradient };

/// Weights that are a factor of the entry's row times one of its column. Null stands for ones.
struct Scales {
  const float* rows = nullptr;
  const float* columns = nullptr;

  VICINAL_HOST_DEVICE float of_row(Index i) const { return rows != nullptr ? rows[i] : 1; }
  VICINAL_HOST_DEVICE float of_column(Index i) const { return columns != nullptr ? columns[i] : 1; }
};

struct Gather {
  Fold fold = Fold::sum;
  float sign = 1;                  ///< of an extreme: 1 for the largest, -1 for the smallest
  const float* weights = nullptr;  ///< for each entry; null when all are 1
  ConstAnyMatrix input = {};       ///< read at each entry's column
  Index beside = 0;  ///< for folds that gather two values: the second lies this much further on
  ConstAnyMatrix own = {};  ///< read at the output's row, by folds that compare
  /// The result is row_scale[r] * total + self_scale[r] * self[r].
  const float* row_scale = nullptr;
  const float* self_scale = nullptr;
  /// Without `self_scale`, self[r] is added as it is if `adds_self`, and *self_extra times more.
  bool adds_self = false;
  const float* self_extra = nullptr;
  ConstAnyMatrix self = {};
  Epilogue epilogue = {};
  AnyMatrix output = {};
  Scales scales = {};  ///< the weights again, for the entries of dense blocks

  /// How far an input row is read.
  Index extent() const { return beside + input.columns; }
  ConstAnyMatrix read_rows() const {
    ConstAnyMatrix rows = input;
    rows.columns = extent();
    return rows;
  }

  bool aligned() const {
    return input.aligned && own.aligned && self.aligned && output.aligned && epilogue.aligned();
  }
};

/// What one entry brings to one column.
struct Term {
  float weight;
  float input;
  float beside;
  float own;
};

// A fold starts at `identity`, takes each term with `step`, and joins two chunks with `merge`.
// `close` gives a whole row's value.

struct SumFold {
  static constexpr bool reads_beside = false;
  static constexpr bool reads_own = false;
  static constexpr bool ignores_zeros = true;  ///< a term of zeros changes nothing
  static constexpr float identity = 0;

  VICINAL_HOST_DEVICE static float step(float total, Term term, float /*sign*/) {
    return total + term.weight * term.input;
  }
  VICINAL_HOST_DEVICE static float merge(float a, float b) { return a + b; }
  template <class Columns>
  VICINAL_HOST_DEVICE static void close(const Gather& /*gather*/, Index /*row*/, bool /*empty*/,
                                        const Columns& /*columns*/,
                                        Pack<Columns::count>& /*totals*/) {}
};

/// The smallest is the largest with signs changed.
struct ExtremeFold : SumFold {
  static constexpr bool ignores_zeros = false;
  static constexpr float identity = -INFINITY;

  VICINAL_HOST_DEVICE static float step(float total, Term term, float sign) {
    return merge(total, sign * term.weight * term.input);
  }
  /// A NaN wins, as in PyTorch.
  VICINAL_HOST_DEVICE static float merge(float a, float b) { return b > a || b != b ? b : a; }
  template <class Columns>
  VICINAL_HOST_DEVICE static void close(const Gather& gather, Index /*row*/, bool empty,
                                        const Columns& /*columns*/, Pack<Columns::count>& totals) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] = empty ? 0 : gather.sign * totals[i];
  }
};

/// An extreme's gradient is shared evenly among the messages that reach it, as in PyG. This gives
/// each share: `own` holds the extremes and `self` their gradient.
struct CountTiesFold : SumFold {
  static constexpr bool ignores_zeros = false;
  static constexpr bool reads_own = true;

  VICINAL_HOST_DEVICE static float step(float total, Term term, float /*sign*/) {
    return total + (term.weight * term.input == term.own ? 1.0F : 0.0F);
  }
  template <class Columns>
  VICINAL_HOST_DEVICE static void close(const Gather& gather, Index row, bool /*empty*/,
                                        const Columns& columns, Pack<Columns::count>& totals) {
    const Pack<Columns::count> gradient = columns.load(gather.self.row(row));
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) {
      totals[i] = totals[i] > 0 ? gradient[i] / totals[i] : 0;
    }
  }
};

/// Over the transpose, collects those shares: `input` holds them, with the extremes beside, and
/// `own` the features that the messages were made of.
struct RouteGradientFold : SumFold {
  static constexpr bool reads_beside = true;
  static constexpr bool reads_own = true;

  VICINAL_HOST_DEVICE static float step(float total, Term term, float /*sign*/) {
    return total + (term.weight * term.own == term.beside ? term.weight * term.input : 0.0F);
  }
};

/// Calls `body` with a value of the fold's type.
template <class Body>
void with_fold(Fold fold, const Body& body) {
  switch (fold) {
    case Fold::sum:
      return body(SumFold());
    case Fold::extreme:
      return body(ExtremeFold());
    case Fold::count_ties:
      return body(CountTiesFold());
    case Fold::route_gradient:
      return body(RouteGradientFold());
  }
}

/// A schedule as kernels see it, with room for the partial results of split rows.
struct Walk {
  const NodeId* indices;
  const Chunk* chunks;
  Index chunk_count;
  const SplitRow* split_rows;
  Index split_row_count;
  Matrix partials;
  Matrix carry = {};  ///< each row's totals between passes: the output, unless that is narrow
};

/// Turns a whole row's totals into its output.
template <class FoldType, class Columns>
VICINAL_HOST_DEVICE void finish_row(const Gather& gather, Index row, bool empty,
                                    const Columns& columns, Pack<Columns::count>& totals) {
  FoldType::close(gather, row, empty, columns, totals);
  if (gather.row_scale != nullptr) {
    const float scale = gather.row_scale[row];
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] *= scale;
  }
  if (gather.self_scale != nullptr || gather.adds_self) {
    const float scale = gather.self_scale != nullptr   ? gather.self_scale[row]
                        : gather.self_extra != nullptr ? 1 + *gather.self_extra
                                                       : 1;
    const Pack<Columns::count> self = columns.load(gather.self.row(row));
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] += scale * self[i];
  }
  gather.epilogue.apply(row, columns, totals);
  columns.store(gather.output.row(row), totals);
}

/// Joins one pass's totals to those before. Only the row's last pass finishes it.
template <class FoldType, class Columns>
VICINAL_HOST_DEVICE void finish_part(const Gather& gather, const Walk& walk, Index row,
                                     RowPart part, bool empty, const Columns& columns,
                                     Pack<Columns::count>& totals) {
  const bool resumes = part == RowPart::middle || part == RowPart::last;
  if (resumes) {
    const Pack<Columns::count> before = columns.load(walk.carry.row(row));
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] = FoldType::merge(before[i], totals[i]);
  }
  if (part == RowPart::first || part == RowPart::middle) {
    return columns.store(walk.carry.row(row), totals);
  }
  finish_row<FoldType>(gather, row, empty, columns, totals);
}

template <class FoldType, class Columns>
VICINAL_HOST_DEVICE void finish_chunk(const Gather& gather, const Walk& walk, const Chunk& chunk,
                                      const Columns& columns, Pack<Columns::count>& totals) {
  if (chunk.slot >= 0) return columns.store(walk.partials.row(chunk.slot), totals);
  finish_part<FoldType>(gather, walk, chunk.row, chunk.part(), chunk.length() == 0, columns,
                        totals);
}

template <class FoldType, class Columns>
VICINAL_HOST_DEVICE void finish_split_row(const Gather& gather, const Walk& walk, SplitRow split,
                                          const Columns& columns) {
  Pack<Columns::count> totals = columns.load(walk.partials.row(split.first_slot));
#ifdef __CUDA_ARCH__
#pragma unroll 16  // a hub has hundreds, and one thread waits for them all
#endif
  for (int slot = 1; slot < split.slots; ++slot) {
    const Pack<Columns::count> partial = columns.load(walk.partials.row(split.first_slot + slot));
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Columns::count; ++i) totals[i] = FoldType::merge(totals[i], partial[i]);
  }
  finish_part<FoldType>(gather, walk, split.row, split.part, false, columns, totals);
}

}  // namespace vicinal
