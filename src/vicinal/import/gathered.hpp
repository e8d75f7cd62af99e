// A linear map of rows that were gathered along edges costs less on the nodes.
#pragma once

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

/// Of two matrices. Empty unless `left`, or a part that was concatenated into it, repeats a few
/// rows.
Array as_product_of_gathered_rows(const Array& left, const Array& right);

}  // namespace vicinal::imported
