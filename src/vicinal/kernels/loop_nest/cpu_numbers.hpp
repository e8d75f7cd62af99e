// A formula's types and arithmetic, in the CPU's own numbers.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "vicinal/core/half.hpp"
#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::ir {

using U = std::uint64_t;

template <class Body>
void with_number(Number number, const Body& body) {
  if (number == Number::f32) return body(float{});
  if (number == Number::f64) return body(double{});
  if (number == Number::i64) return body(Index{});
  body(U{});
}

/// Calls `body` with a stored element, and what widens that and narrows it again.
template <class Body>
void with_dtype(DType dtype, const Body& body) {
  const auto as = [&]<class Stored, class T>(Stored stored, T) {
    body(
        stored, [](Stored value) { return static_cast<T>(value); },  // NOLINT(*-signed-char-misuse)
        [](T value) { return static_cast<Stored>(value); });
  };
  switch (dtype) {
    case DType::float16:
      return body(
          std::uint16_t{}, [](std::uint16_t bits) { return from_float16(bits); },
          [](float value) { return to_float16(value); });
    case DType::bfloat16:
      return body(
          std::uint16_t{}, [](std::uint16_t bits) { return from_bfloat16(bits); },
          [](float value) { return to_bfloat16(value); });
    case DType::boolean:
      return body(
          std::uint8_t{}, [](std::uint8_t byte) { return Index{byte != 0}; },
          [](Index value) { return static_cast<std::uint8_t>(value > 0); });
    case DType::float32:
      return as(float{}, float{});
    case DType::float64:
      return as(double{}, double{});
    case DType::int8:
      return as(std::int8_t{}, Index{});
    case DType::uint8:
      return as(std::uint8_t{}, Index{});
    case DType::int16:
      return as(std::int16_t{}, Index{});
    case DType::uint16:
      return as(std::uint16_t{}, Index{});
    case DType::int32:
      return as(std::int32_t{}, Index{});
    case DType::uint32:
      return as(std::uint32_t{}, Index{});
    case DType::int64:
      return as(Index{}, Index{});
    case DType::uint64:
      return as(U{}, U{});
  }
}

template <class T>
T constant_of(U bits) {
  if constexpr (std::is_floating_point_v<T>) return static_cast<T>(std::bit_cast<double>(bits));
  return static_cast<T>(bits);
}

/// As a GPU does it: what an integer cannot hold becomes the nearest that it can.
template <class To, class From>
To converted(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (!(value > static_cast<From>(Limits::min()))) return Limits::min();
  }
  return static_cast<To>(value);
}

#define VICINAL_APPLY(name, ...)             \
  case Code::name:                           \
    for (Index i = 0; i < lanes; ++i) {      \
      const T a = left[i];                   \
      [[maybe_unused]] const T b = right[i]; \
      result[i] = __VA_ARGS__;               \
    }                                        \
    break;

// NOLINTBEGIN(misc-redundant-expression): a != a finds NaN
template <class T>
[[gnu::noinline]] void apply(Code code, const T* left, const T* right, T* result, Index lanes) {
  using namespace std;  // NOLINT(*-using-namespace): the codes name no namespace
  if constexpr (std::is_floating_point_v<T>) {
    switch (code) {
      VICINAL_CODES_OF_ANY_NUMBER(VICINAL_APPLY)
      VICINAL_CODES_OF_REALS(VICINAL_APPLY)
      default:
        break;
    }
  } else {
    switch (code) {
      VICINAL_CODES_OF_ANY_NUMBER(VICINAL_APPLY)
      VICINAL_CODES_OF_WHOLES(VICINAL_APPLY)
      default:
        break;
    }
  }
}
// NOLINTEND(misc-redundant-expression)

#undef VICINAL_APPLY

}  // namespace vicinal::ir
