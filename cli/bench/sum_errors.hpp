// How far sums over neighbours are from the right ones, relative to the size that the sum in each
// row can be expected to have. The one rounding of a 16-bit result does not count.
#pragma once

#include "vicinal/graph/csr.hpp"

namespace vicinal::cli {

double largest_error(const Csr& edges, ConstAnyMatrix result, ConstMatrix expected);

/// Against sums of `input` in float64, on rows spread evenly from the first to the last.
double sampled_error(const Csr& edges, ConstAnyMatrix result, ConstAnyMatrix input);

}  // namespace vicinal::cli
