#include "vicinal/core/any_matrix.hpp"

#include <algorithm>

namespace vicinal {

void read_floats(ConstAnyRow from, Index count, float* to) {
  const std::uint16_t* halves = from.halves();
  if (from.dtype == DType::float32) {
    std::copy_n(from.floats(), count, to);
  } else if (from.dtype == DType::bfloat16) {
    for (Index i = 0; i < count; ++i) to[i] = from_bfloat16(halves[i]);
  } else {
    for (Index i = 0; i < count; ++i) to[i] = from_float16(halves[i]);
  }
}

void write_floats(const float* from, Index count, AnyRow to) {
  std::uint16_t* halves = to.halves();
  if (to.dtype == DType::float32) {
    std::copy_n(from, count, to.floats());
  } else if (to.dtype == DType::bfloat16) {
    for (Index i = 0; i < count; ++i) halves[i] = to_bfloat16(from[i]);
  } else {
    for (Index i = 0; i < count; ++i) halves[i] = to_float16(from[i]);
  }
}

}  // namespace vicinal
