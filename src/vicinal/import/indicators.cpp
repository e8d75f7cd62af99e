#include "vicinal/import/indicators.hpp"

#include <algorithm>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {
namespace {

/// 1 where the place along an axis is the key, which does not vary along it, and 0 elsewhere.
struct Indicator {
  Index axis;
  Expr key;
};

bool is_number(Expr value, Index number) {
  return value.known() == number || value.known_real() == static_cast<double>(number);
}

std::optional<Indicator> indicator_in(const Sketch& sketch, Expr value) {
  value = unrounded(value);
  const Code code = value.made().code;
  if (code == Code::convert || (code == Code::select && is_number(value.b(), 1) &&
                                is_number(value.operand(value.made().c), 0))) {
    return indicator_in(sketch, value.a());
  }
  if (code != Code::equal || value.a().type() != Number::i64) return std::nullopt;
  for (const auto& [place, key] : {std::pair(value.a(), value.b()), {value.b(), value.a()}}) {
    if (place.made().code != Code::item) continue;
    const Index axis = std::ranges::find(sketch.place().axes, place) - sketch.place().axes.begin();
    if (!sketch.axes_of(key)[axis]) return Indicator{axis, key};
  }
  return std::nullopt;
}

Array whole_array(const Sketch& sketch, Expr part, DType dtype) {
  return sketch.array(part, dtype, sketch.shape(), sketch.place().axes);
}

/// Each sum is the one term that the key names, if any.
Array gathered(const Sketch& sketch, Indicator one, Expr rest) {
  return {sketch.dtype(), resized(sketch.shape(), one.axis, 1),
          [axis = one.axis, keys = whole_array(sketch, one.key, DType::int64),
           terms = whole_array(sketch, rest, sketch.dtype())](const Place& place) {
            const Expr key = keys.at(place);
            const Index extent = terms.shape()[axis];
            return select(is_within(key, extent), terms.at(place.with(axis, clamped(key, extent))),
                          0);
          },
          "gather"};
}

/// A key that names no place goes to one more row, which is dropped.
Array scattered(const Sketch& sketch, Indicator one, Expr rest, Index axis) {
  const Shape& shape = sketch.shape();
  const Index rows = shape[one.axis];
  const Array targets = sketch.array(select(is_within(one.key, rows), clamped(one.key, rows), rows),
                                     DType::int64, {shape[axis]}, {sketch.place()[axis]});
  Axes order = axes_from(0, std::ssize(shape));
  std::erase_if(order, [&](Index other) { return other == axis || other == one.axis; });
  const Array updates = transpose(slice(whole_array(sketch, rest, sketch.dtype()), one.axis, 0, 1),
                                  joined({axis, one.axis}, order));
  const Array terms = as_matrix(updates, 1);
  const Array sums = scatter_rows(
      {filled(sketch.dtype(), {rows + 1, terms.shape()[1]}, 0), targets, terms, Join::sum});
  return transpose(slice(sums, 0, 0, rows).reshape(resized(updates.shape(), 0, rows)),
                   inverse_of(joined({one.axis, axis}, order)));
}

}  // namespace

Array as_sum_with_indicator(const Array& terms, Index axis) {
  const Sketch sketch(terms);
  const Expr value = unrounded(sketch.value());
  using Split = std::pair<Expr, Expr>;
  const std::vector<Split> splits =
      value.made().code == Code::multiply
          ? std::vector<Split>{{value.a(), value.b()}, {value.b(), value.a()}}
          : std::vector<Split>{{value, like(value, 1)}};
  for (const auto& [factor, rest] : splits) {
    const std::optional<Indicator> one = indicator_in(sketch, factor);
    if (!one) continue;
    if (one->axis == axis) return gathered(sketch, *one, rest);
    const std::vector<bool> varies = sketch.axes_of(one->key);
    if (varies[axis] && std::ranges::count(varies, true) == 1 && !sketch.axes_of(rest)[one->axis]) {
      return scattered(sketch, *one, rest, axis);
    }
  }
  return {};
}

Array as_product_with_indicator(const Array& left, const Array& right) {
  const auto is_indicator = [](const Array& factor) {
    const Sketch sketch(factor);
    return indicator_in(sketch, sketch.value()).has_value();
  };
  if (left.dtype() != right.dtype() || !(is_indicator(left) || is_indicator(right))) return {};
  Shape across = right.shape();
  across.insert(across.end() - 2, 1);
  const Array terms = left.reshape(joined(left.shape(), {1})) * right.reshape(across);
  const Index depth = terms.rank() - 2;
  const Array sums = terms.size() > 0 ? as_sum_with_indicator(terms, depth) : Array();
  if (!sums) return {};
  return sums.reshape(joined(part_of(sums.shape(), 0, depth), {across.back()}));
}

}  // namespace vicinal::imported
