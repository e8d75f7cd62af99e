// Kernels in which each element, or each row, joins many values.
#pragma once

#include "vicinal/import/views.hpp"

namespace vicinal::imported {

struct Steps {
  Join join;
  Index count;  ///< for each element, or on average if `own` is given
  bool are_adjacent = false;
  Element own = {};
  DType held = DType::float32;  ///< what a result of float32 is stored as
};

/// The origin of what a formula with totals has stored.
struct Fold {
  std::string name;
  ir::Loop loop;
  Index items;
  bool is_plain_sum;  ///< an element to an item, and only sums over a fixed number of steps
  std::function<Expr(Kernel&, Expr item)> at;
};

/// Each element joins `term` over its steps. The functions are called before it returns.
Array fold(const std::string& name, DType dtype, const Shape& shape, const Steps& steps,
           const std::function<Expr(const Place&, Expr step)>& term);

/// The axes stay, with one entry each.
Array reduce(const Array& array, const Axes& axes, Join join);
/// In the type of `widest`.
Array mean(const Array& array, const Axes& axes);
/// The counts are integers. Integers round down, and a sum of nothing stays as it is.
Array mean_from(const Array& sums, const Array& counts);

/// Joins over the axes that were given to `normalize`, into what broadcasts to the whole.
using Reducer = std::function<Array(const Array&, Join)>;

/// What `make` builds elementwise from `x` and its reductions, in x's shape. If the axes are the
/// last ones, it is all one kernel.
Array normalize(const std::string& name, const Array& x, const Axes& axes,
                const std::function<Array(const Reducer&)>& make);

}  // namespace vicinal::imported
