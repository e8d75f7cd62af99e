// Arrays that cost nothing until they are stored: views, and functions of each element.
#pragma once

#include <span>

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

Array filled(DType dtype, const Shape& shape, double value);
/// 0, 1, 2 ... along that axis.
Array counting(const Shape& shape, Index axis);
std::vector<Index> integers_of(const Array& array);
std::vector<double> reals_of(const Array& array);

/// From the start, where it may count from the end. Throws an InputError if there is no such axis.
Index axis_in(Index axis, Index rank);
/// The same for several, which must differ.
Axes axes_in(Axes axes, Index rank);
/// From `first` to before `end`.
Axes axes_from(Index first, Index end);
/// The order that undoes it.
Axes inverse_of(const Axes& order);
Shape part_of(const Shape& shape, Index first, Index end);
Shape joined(Shape first, const Shape& second);
Shape resized(Shape shape, Index axis, Index extent);

/// By NumPy's rules.
Shape broadcast_shape(const Shape& a, const Shape& b);
Array broadcast(const Array& array, const Shape& shape);
/// Axis i of the result is axis `order[i]`.
Array transpose(const Array& array, const Axes& order);
/// Of the last two axes.
Array transpose(const Array& array);
Array slice(const Array& array, Index axis, Index first, Index count, Index step = 1);
Array concatenate(const Arrays& parts, Index axis);
/// Its last axis is filled up to `extent` entries.
Array with_zeros(const Array& array, Index extent);
/// The vector's element at each place.
Array pick(const Array& vector, const Array& places);
/// As NumPy's take and take_along_axis, of indices that lie within the axis.
Array take(const Array& data, const Array& indices, Index axis);
Array take_along(const Array& data, const Array& indices, Index axis);
/// With two axes in each other's place.
Array swapped(const Array& array, Index axis, Index other);
/// With the first `axes` as its rows.
Array as_matrix(const Array& array, Index axes);
/// A vector as one that runs along `axis` of an array of this rank.
Array along(const Array& vector, Index axis, Index rank);

/// Of elements that are broadcast together. Integers wrap, but floats are not rounded.
Array map(const Arrays& inputs, DType dtype,
          const std::function<Expr(std::span<const Expr>)>& function);
Array map(const Array& x, const std::function<Expr(Expr)>& function);
Array map(const Array& x, const Array& y, const std::function<Expr(Expr, Expr)>& function);
Array applied_to(Code code, const Array& x);
/// Of bool.
Array test_of(const Array& x, const std::function<Expr(Expr)>& test);
Array cast(const Array& array, DType dtype);
/// In float32, if it is of a 16-bit float.
Array widened(const Array& array);
/// The same, and in int64 if it is of a narrower integer.
Array widest(const Array& array);

Array operator+(const Array& x, const Array& y);
Array operator-(const Array& x, const Array& y);
Array operator*(const Array& x, const Array& y);
Array operator/(const Array& x, const Array& y);

}  // namespace vicinal::imported
