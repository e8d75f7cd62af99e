#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "vicinal/core/base.hpp"

namespace vicinal {

enum class DType : std::uint8_t {
  int8,
  int32,
  int64,
  float32,
  bfloat16,
  float16,
  // Only imported models have these.
  float64,
  int16,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
};

VICINAL_HOST_DEVICE constexpr bool is_16_bit(DType dtype) {
  return dtype == DType::bfloat16 || dtype == DType::float16;
}

/// One of those that kernels read as float32.
constexpr bool is_float(DType dtype) {
  return dtype == DType::float32 || is_16_bit(dtype);
}

constexpr bool is_real(DType dtype) {
  return is_float(dtype) || dtype == DType::float64;
}

constexpr bool is_unsigned(DType dtype) {
  return dtype >= DType::uint8;
}

VICINAL_HOST_DEVICE constexpr Index size_of(DType dtype) {
  switch (dtype) {
    case DType::int8:
    case DType::uint8:
    case DType::boolean:
      return 1;
    case DType::bfloat16:
    case DType::float16:
    case DType::int16:
    case DType::uint16:
      return 2;
    case DType::int32:
    case DType::float32:
    case DType::uint32:
      return 4;
    case DType::int64:
    case DType::uint64:
    case DType::float64:
      return 8;
  }
  return 0;
}

/// The 32-bit words that `count` elements take.
VICINAL_HOST_DEVICE constexpr Index words_for(Index count, DType dtype) {
  return ceil_div(count * size_of(dtype), 4);
}

/// As NumPy spells it.
constexpr std::string_view name_of(DType dtype) {
  constexpr std::array names{"int8",    "int32",   "int64", "float32", "bfloat16",
                             "float16", "float64", "int16", "uint8",   "uint16",
                             "uint32",  "uint64",  "bool"};
  return names.at(static_cast<std::size_t>(dtype));
}

inline constexpr auto all_dtypes = [] {
  std::array<DType, static_cast<std::size_t>(DType::boolean) + 1> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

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
  } else if constexpr (std::is_same_v<Plain, double>) {
    return DType::float64;
  } else {
    static_assert(std::is_same_v<Plain, float>, "no DType holds this type");
    return DType::float32;
  }
}

}  // namespace vicinal
