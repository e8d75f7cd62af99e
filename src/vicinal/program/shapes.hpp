// What the ops check of their values, and what moving those costs.
#pragma once

#include <string_view>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ops/pointwise/broadcast.hpp"
#include "vicinal/program/op_graph.hpp"

namespace vicinal {

inline void require_shape(std::string_view op, std::string_view operand, Value value,
                          const Shape& shape, DType dtype = DType::float32) {
  if (value.shape() == shape && value.dtype() == dtype) return;
  throw InputError(fmt::format("{}: the {} is {} {}, but must be {} {}", op, operand,
                               name_of(value.dtype()), to_string(value.shape()), name_of(dtype),
                               to_string(shape)));
}

/// Of any type of float.
inline void require_floats(std::string_view op, std::string_view operand, Value value,
                           const Shape& shape) {
  require_shape(op, operand, value, shape,
                is_float(value.dtype()) ? value.dtype() : DType::float32);
}

inline void require_matrix(std::string_view op, std::string_view operand, Value value) {
  require_floats(op, operand, value, {value.rows(), value.columns()});
}

inline void require_broadcast(std::string_view op, std::string_view operand, Value value,
                              Value whole) {
  const bool fits = broadcasts(value.rows(), value.columns(), whole.rows(), whole.columns());
  require_floats(op, operand, value, fits ? Shape{value.rows(), value.columns()} : whole.shape());
}

/// Of `flops` on each element of a matrix, and `passes` over it.
inline Cost elementwise_cost(const Layout& matrix, Index flops, Index passes) {
  const Index size = matrix.shape.front() * matrix.shape.back();
  return {.flops = flops * size, .bytes = passes * size * size_of(matrix.dtype)};
}

inline Cost elementwise_cost(Value matrix, Index flops, Index passes) {
  return elementwise_cost(matrix.info().layout, flops, passes);
}

}  // namespace vicinal
