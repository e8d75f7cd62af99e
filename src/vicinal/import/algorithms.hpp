// What looks at many elements for each one that it gives.
#pragma once

#include "vicinal/import/views.hpp"

namespace vicinal::imported {

/// The axes stay, with one entry each.
Array reduce(const Array& array, const Axes& axes, Join join);
/// In the type of `widest`.
Array mean(const Array& array, const Axes& axes);
/// The place of the first or last extreme along an axis, which stays.
Array place_of_extreme(const Array& array, Index axis, Join join, bool takes_last = false);
/// Each element joined with those before it.
Array scan(const Array& array, Index axis, Join join, bool is_exclusive = false);

/// For each row of the last axis, the places of its elements in order. Equal ones keep theirs.
Array sorted_order(const Array& array, bool descends = false);
/// The positions of the elements that are not zero. The plan depends on their number.
Array true_positions(const Array& array);

/// Row e of `updates` is joined into row `targets[e]` of `data`, in the order of e. Under
/// Join::none the last replaces it. Both are matrices, and the targets have been checked.
Array scatter_rows(const Array& data, const Array& targets, const Array& updates, Join join);

/// As NumPy's matmul.
Array product(const Array& left, const Array& right);

}  // namespace vicinal::imported
