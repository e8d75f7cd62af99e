// A one-hot matrix in a product or sum stands for a scatter or a gather, and is never stored.
#pragma once

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

/// The sum over an axis, which stays, if the terms have such a factor; or else an empty Array.
Array as_sum_with_indicator(const Array& terms, Index axis);
/// Likewise, of factors with at least two axes.
Array as_product_with_indicator(const Array& left, const Array& right);

}  // namespace vicinal::imported
