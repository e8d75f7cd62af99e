#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "vicinal/core/base.hpp"

namespace vicinal {

enum class DType : std::uint8_t { int8, int32, int64, float32, bfloat16, float16 };

VICINAL_HOST_DEVICE constexpr bool is_narrow(DType dtype) {
  return dtype == DType::bfloat16 || dtype == DType::float16;
}

constexpr bool is_float(DType dtype) {
  return dtype == DType::float32 || is_narrow(dtype);
}

VICINAL_HOST_DEVICE constexpr Index size_of(DType dtype) {
  switch (dtype) {
    case DType::int8:
      return 1;
    case DType::bfloat16:
    case DType::float16:
      return 2;
    case DType::int32:
    case DType::float32:
      return 4;
    case DType::int64:
      return 8;
  }
  return 0;
}

/// The 32-bit words that `count` elements take.
VICINAL_HOST_DEVICE constexpr Index words_for(Index count, DType dtype) {
  return ceil_div(count * size_of(dtype), 4);
}

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::int8:
      return "int8";
    case DType::int32:
      return "int32";
    case DType::int64:
      return "int64";
    case DType::float32:
      return "float32";
    case DType::bfloat16:
      return "bfloat16";
    case DType::float16:
      return "float16";
  }
  return {};
}

template <class T>
constexpr DType dtype_of() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_enum_v<Plain>) {
    return dtype_of<std::underlying_type_t<Plain>>();
  } else if constexpr (std::is_same_v<Plain, std::int8_t>) {
    return DType::int8;
  } else if constexpr (std::is_same_v<Plain, std::int32_t>) {
    return DType::int32;
  } else if constexpr (std::is_same_v<Plain, std::int64_t>) {
    return DType::int64;
  } else {
    static_assert(std::is_same_v<Plain, float>, "no DType holds this type");
    return DType::float32;
  }
}

}  // namespace vicinal
