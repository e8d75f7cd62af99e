// What looks at many elements for each one that it gives.
#pragma once

#include "vicinal/import/folds.hpp"

namespace vicinal::imported {

/// The place of the first or last extreme along an axis, which stays.
Array place_of_extreme(const Array& array, Index axis, Join join, bool takes_last = false);
/// Each element joined with those before it.
Array scan(const Array& array, Index axis, Join join, bool is_exclusive = false);

/// For each row of the last axis, the places of its elements in order. Equal ones keep theirs.
Array sorted_order(const Array& array, bool descends = false);
/// The positions of the elements that are not zero. The plan depends on their number.
Array true_positions(const Array& array);

/// Row e of `updates` is joined into row `targets[e]` of `data`, in a fixed order. Under Join::none
/// the last replaces it. Both are matrices, and reading a target checks it.
struct Scatter {
  Array data;
  Array targets;
  Array updates;
  Join join;
};

Array scatter_rows(const Scatter& scatter);
/// Stores its result, in which a later pass may find a softmax's peak or sum.
Array with_origin(const Array& result, const Scatter& scatter);

/// As NumPy's matmul. The factors are of one type; or of uint8 and int8, which give int32.
Array product(const Array& left, const Array& right);
inline DType type_of_product(const Array& left, const Array& right) {
  return left.dtype() == right.dtype() ? left.dtype() : DType::int32;
}
Array softmax(const Array& scores, Index axis);
/// Of float32 or float64.
Array log_softmax(const Array& x, Index axis);
/// Over the last axis, as an op that a product after it can turn into attention.
Array softmax_of_rows(const Array& scores);

}  // namespace vicinal::imported
