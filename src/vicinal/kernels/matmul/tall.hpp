// Products with a factor that has a row for each node, on Hopper's tensor cores. A float32 value is
// the sum of three in bfloat16, and six products of those are as accurate as float32 arithmetic.
#pragma once

#include "vicinal/kernels/matmul/joined.hpp"

namespace vicinal::cuda {

/// Under this, a launch outlasts the arithmetic.
inline constexpr Index least_tall_rows = 8192;

/// Of bfloat16 parts, for one of float32 values.
inline constexpr Index products_of_parts = 6;

/// Rows times a weight, with the whole epilogue in the same pass.
bool is_tall_product(const Context& context, const Matmul& op);
/// The same, with all that is joined to it.
bool is_one_tall_product(const Context& context, const JoinedProduct& op);
Work plan_tall_product(Context& context, const JoinedProduct& op, const Storage& workspace);

/// Transposed rows times rows, as in a weight's gradient.
bool is_deep_product(const Context& context, const Matmul& op);
Work plan_deep_product(Context& context, const Matmul& op, const Storage& workspace);

}  // namespace vicinal::cuda
