#include "vicinal/import/views.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>

namespace vicinal::imported {

Array filled(DType dtype, const Shape& shape, double value) {
  return {dtype, shape,
          [=](const Place& place) { return place.kernel->real(value, ir::number_for(dtype)); }};
}

Array counting(const Shape& shape, Index axis) {
  return {DType::int64, shape, [axis](const Place& place) { return place[axis]; }};
}

std::vector<Index> integers_of(const Array& array) {
  const Tensor values = cast(array, DType::int64).values();
  return {values.data<Index>(), values.data<Index>() + values.size()};
}

std::vector<double> reals_of(const Array& array) {
  const Tensor values = cast(array, DType::float64).values();
  return {values.data<double>(), values.data<double>() + values.size()};
}

Index axis_in(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) {
    throw InputError(fmt::format("there is no axis {} in an array with {}", axis, rank));
  }
  return axis < 0 ? axis + rank : axis;
}

Axes axes_in(Axes axes, Index rank) {
  for (Index& axis : axes) axis = axis_in(axis, rank);
  if (std::set(axes.begin(), axes.end()).size() != axes.size()) {
    throw InputError(fmt::format("the axes {} repeat", to_string(axes)));
  }
  return axes;
}

Axes axes_from(Index first, Index end) {
  Axes axes(std::max<Index>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes inverse_of(const Axes& order) {
  Axes inverse(order.size());
  for (Index place = 0; const Index axis : order) inverse.at(axis) = place++;
  return inverse;
}

Shape part_of(const Shape& shape, Index first, Index end) {
  if (first < 0 || end < first || end > std::ssize(shape)) {
    throw InputError(fmt::format("an input of shape {} has too few axes", to_string(shape)));
  }
  return {shape.begin() + first, shape.begin() + end};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape resized(Shape shape, Index axis, Index extent) {
  shape.at(axis) = extent;
  return shape;
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  Shape shape = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  for (std::size_t axis = shape.size() - shorter.size(); const Index extent : shorter) {
    Index& both = shape[axis++];
    if (both != extent && both != 1 && extent != 1) {
      throw InputError(
          fmt::format("the shapes {} and {} do not broadcast", to_string(a), to_string(b)));
    }
    if (both == 1) both = extent;
  }
  return shape;
}

Array broadcast(const Array& array, const Shape& shape) {
  if (array.shape() == shape) return array;
  if (broadcast_shape(array.shape(), shape) != shape) {
    throw InputError(fmt::format("the shape {} does not broadcast to {}", to_string(array.shape()),
                                 to_string(shape)));
  }
  if (count_of(shape) > array.size()) array.make_cheap();
  return {array.dtype(), shape,
          [array](const Place& place) {
            Place own = place.part(std::ssize(place.axes) - array.rank(), std::ssize(place.axes));
            for (Index axis = 0; axis < array.rank(); ++axis) {
              if (array.shape()[axis] == 1) own.axes[axis] = place.whole(0);
            }
            return array.at(own);
          },
          array.name()};
}

Array transpose(const Array& array, const Axes& order) {
  if (std::ssize(order) != array.rank()) {
    throw InputError(fmt::format("{} is no order of {} axes", to_string(order), array.rank()));
  }
  const Axes axes = axes_in(order, array.rank());
  Shape shape;
  Axes moved;
  for (const Index axis : axes) {
    shape.push_back(array.shape()[axis]);
    if (shape.back() != 1) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(moved)) return array.reshape(shape);
  return {array.dtype(), shape,
          [=](const Place& place) {
            Place own = place;
            for (Index i = 0; const Index axis : axes) own.axes[axis] = place[i++];
            return array.at(own);
          },
          array.name()};
}

Array transpose(const Array& array) {
  return transpose(array, joined(axes_from(0, array.rank() - 2), {-1, -2}));
}

Array slice(const Array& array, Index axis, Index first, Index count, Index step) {
  const Index extent = array.shape().at(axis);
  const Index last = first + (count - 1) * step;
  if (count > 0 && (std::min(first, last) < 0 || std::max(first, last) >= extent)) {
    throw InputError(fmt::format("an input of shape {} has no entry {} along axis {}",
                                 to_string(array.shape()), std::max(first, last), axis));
  }
  if (count == extent && step == 1) return array;
  return {
      array.dtype(), resized(array.shape(), axis, count),
      [=](const Place& place) { return array.at(place.with(axis, place[axis] * step + first)); },
      array.name()};
}

Array concatenate(const Arrays& parts, Index axis) {
  // An element is a choice among all parts, so many are joined in rounds.
  constexpr std::size_t most_parts = 6;
  if (parts.size() == 1) return parts.front();
  if (parts.size() > most_parts) {
    Arrays groups;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto end = first + std::min<Index>(most_parts, parts.end() - first);
      groups.push_back(concatenate({std::exchange(first, end), end}, axis).store());
    }
    return concatenate(groups, axis);
  }
  const Array& model = parts.at(0);
  Index extent = 0;
  for (const Array& part : parts) {
    if (part.rank() != model.rank() || part.dtype() != model.dtype() ||
        resized(part.shape(), axis, 0) != resized(model.shape(), axis, 0)) {
      throw InputError(fmt::format("{} {} and {} {} cannot be joined along axis {}",
                                   name_of(model.dtype()), to_string(model.shape()),
                                   name_of(part.dtype()), to_string(part.shape()), axis));
    }
    extent += part.shape()[axis];
  }
  return {model.dtype(), resized(model.shape(), axis, extent), [=](const Place& place) {
            std::optional<Expr> value;
            Index first = 0;
            for (const Array& part : parts) {
              const Index count = part.shape()[axis];
              if (count == 0) continue;
              const Expr own = part.at(place.with(axis, clamped(place[axis] - first, count)));
              value = value ? select(place[axis] < first, *value, own) : own;
              first += count;
            }
            return value.value_or(Expr());
          }};
}

Array with_zeros(const Array& array, Index extent) {
  const Index axis = array.rank() - 1;
  const Index more = extent - array.shape().back();
  if (more == 0) return array;
  return concatenate({array, filled(array.dtype(), resized(array.shape(), axis, more), 0)}, axis);
}

Array pick(const Array& vector, const Array& places) {
  return {vector.dtype(), places.shape(),
          [=](const Place& place) { return vector.at(place.of({places.at(place)})); }, "gather"};
}

Array take(const Array& data, const Array& indices, Index axis) {
  const Shape& shape = data.shape();
  if (indices.size() > shape[axis]) data.make_cheap();
  const Index after = axis + indices.rank();
  return {data.dtype(),
          joined(joined(part_of(shape, 0, axis), indices.shape()),
                 part_of(shape, axis + 1, data.rank())),
          [=](const Place& place) {
            return data.at(place.part(0, axis) + place.of({indices.at(place.part(axis, after))}) +
                           place.part(after, std::ssize(place.axes)));
          },
          "gather"};
}

Array take_along(const Array& data, const Array& indices, Index axis) {
  if (indices.size() > data.size()) data.make_cheap();
  return {data.dtype(), indices.shape(),
          [=](const Place& place) { return data.at(place.with(axis, indices.at(place))); },
          "gather"};
}

Array swapped(const Array& array, Index axis, Index other) {
  Axes order = axes_from(0, array.rank());
  std::swap(order[axis_in(axis, array.rank())], order[axis_in(other, array.rank())]);
  return transpose(array, order);
}

Array as_matrix(const Array& array, Index axes) {
  return array.reshape({count_of(part_of(array.shape(), 0, axes)),
                        count_of(part_of(array.shape(), axes, array.rank()))});
}

Array along(const Array& vector, Index axis, Index rank) {
  return vector.reshape(resized(Shape(rank, 1), axis_in(axis, rank), vector.size()));
}

Array map(const Arrays& inputs, DType dtype,
          const std::function<Expr(std::span<const Expr>)>& function) {
  Shape shape;
  for (const Array& input : inputs) shape = broadcast_shape(shape, input.shape());
  Arrays spread;
  for (const Array& input : inputs) spread.push_back(broadcast(input, shape));
  return {dtype, shape,
          [=](const Place& place) {
            std::vector<Expr> values;
            for (const Array& input : spread) values.push_back(input.at(place));
            return is_real(dtype) ? function(values) : fit(function(values), dtype);
          },
          "elementwise"};
}

Array map(const Array& x, const std::function<Expr(Expr)>& function) {
  return map({x}, x.dtype(), [function](std::span<const Expr> of) { return function(of[0]); });
}

Array map(const Array& x, const Array& y, const std::function<Expr(Expr, Expr)>& function) {
  return map({x, y}, x.dtype(),
             [function](std::span<const Expr> of) { return function(of[0], of[1]); });
}

Array applied_to(Code code, const Array& x) {
  return map(x, [code](Expr value) { return apply(code, value); });
}

Array test_of(const Array& x, const std::function<Expr(Expr)>& test) {
  return map({x}, DType::boolean, [test](auto of) { return test(of[0]); });
}

Array cast(const Array& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  return {dtype, array.shape(), [=](const Place& place) { return fit(array.at(place), dtype); },
          array.name()};
}

Array widened(const Array& array) {
  return is_16_bit(array.dtype()) ? cast(array, DType::float32) : array;
}

Array widest(const Array& array) {
  return is_real(array.dtype()) || size_of(array.dtype()) == 8 ? widened(array)
                                                               : cast(array, DType::int64);
}

Array operator+(const Array& x, const Array& y) {
  return map(x, y, [](Expr a, Expr b) { return a + b; });
}

Array operator-(const Array& x, const Array& y) {
  return map(x, y, [](Expr a, Expr b) { return a - b; });
}

Array operator*(const Array& x, const Array& y) {
  return map(x, y, [](Expr a, Expr b) { return a * b; });
}

Array operator/(const Array& x, const Array& y) {
  return map(x, y, [](Expr a, Expr b) { return a / b; });
}

}  // namespace vicinal::imported
