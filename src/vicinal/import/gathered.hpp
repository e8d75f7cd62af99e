// A linear map costs less on the nodes: before rows are gathered along edges, or after they are
// summed.
#pragma once

#include "vicinal/import/algorithms.hpp"

namespace vicinal::imported {

/// Of two matrices. Empty unless `left`, or a part that was concatenated into it, repeats a few
/// rows.
Array as_product_of_gathered_rows(const Array& left, const Array& right);

/// Empty unless the scatter sums many rows that a linear map has just made, for it alone.
Array as_product_of_sums(const Scatter& scatter);

}  // namespace vicinal::imported
