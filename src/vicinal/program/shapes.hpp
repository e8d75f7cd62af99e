// What the ops check of their values, and what moving those costs.
#pragma once

#include <string_view>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/program/op_graph.hpp"

namespace vicinal {

inline void require_shape(std::string_view op, std::string_view operand, Value value,
                          const Shape& shape, DType dtype = DType::float32) {
  if (value.shape() == shape && value.info().layout.dtype == dtype) return;
  throw InputError(fmt::format("{}: the {} is {} {}, but must be {} {}", op, operand,
                               name_of(value.info().layout.dtype), to_string(value.shape()),
                               name_of(dtype), to_string(shape)));
}

inline void require_matrix(std::string_view op, std::string_view operand, Value value) {
  require_shape(op, operand, value, {value.rows(), value.columns()});
}

/// Of `flops` on each element of a matrix, and `passes` over it.
inline Cost elementwise_cost(Value matrix, Index flops, Index passes) {
  const Index size = matrix.rows() * matrix.columns();
  return {.flops = flops * size, .bytes = passes * size * Index{sizeof(float)}};
}

}  // namespace vicinal
