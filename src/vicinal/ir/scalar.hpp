// The arithmetic of every generated kernel: scalar instructions, each assigned once.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "vicinal/core/dtype.hpp"

// What each code does to `a` and `b` of type T, in words that C++ and CUDA both take. U is uint64.
// clang-format off
#define VICINAL_CODES_OF_ANY_NUMBER(X) \
  X(max, a > b || a != a ? a : b)      \
  X(min, a < b || a != a ? a : b)      \
  X(less, T(a < b))                    \
  X(equal, T(a == b))

#define VICINAL_CODES_OF_REALS(X)                                                               \
  X(add, a + b) X(subtract, a - b) X(multiply, a * b) X(divide, a / b) X(remainder, fmod(a, b)) \
  X(power, pow(a, b)) X(with_sign, copysign(a, b))                                              \
  X(exp, exp(a)) X(expm1, expm1(a)) X(log, log(a)) X(log1p, log1p(a)) X(sqrt, sqrt(a))          \
  X(sin, sin(a)) X(cos, cos(a)) X(tan, tan(a)) X(asin, asin(a)) X(acos, acos(a))                \
  X(atan, atan(a)) X(sinh, sinh(a)) X(cosh, cosh(a)) X(tanh, tanh(a)) X(asinh, asinh(a))        \
  X(acosh, acosh(a)) X(atanh, atanh(a)) X(erf, erf(a))                                          \
  X(floor, floor(a)) X(ceil, ceil(a)) X(round, rint(a))                                         \
  X(as_float16, T(from_float16(to_float16(float(a)))))                                          \
  X(as_bfloat16, T(from_bfloat16(to_bfloat16(float(a)))))

// Nothing is undefined: sums wrap, a division by zero gives zero, and a long shift leaves the sign.
#define VICINAL_CODES_OF_WHOLES(X)                                                              \
  X(add, T(U(a) + U(b))) X(subtract, T(U(a) - U(b))) X(multiply, T(U(a) * U(b)))                \
  X(divide, b == 0 ? T(0) : b == T(-1) && T(-1) < 1 ? T(0 - U(a)) : a / b)                      \
  X(remainder, b == 0 || (b == T(-1) && T(-1) < 1) ? T(0) : a % b)                              \
  X(bit_and, a & b) X(bit_or, a | b) X(bit_xor, a ^ b)                                          \
  X(shift_left, U(b) < 64 ? T(U(a) << b) : T(0))                                                \
  X(shift_right, U(b) < 64 ? a >> b : a >> 63 >> 1)
// clang-format on

namespace vicinal::ir {

/// What values are held as. Narrower types widen as they are loaded.
enum class Number : std::uint8_t { f32, f64, i64, u64 };

constexpr Number number_for(DType dtype) {
  if (is_real(dtype)) return dtype == DType::float64 ? Number::f64 : Number::f32;
  return dtype == DType::uint64 ? Number::u64 : Number::i64;
}

constexpr bool is_real(Number number) {
  return number <= Number::f64;
}

#define VICINAL_NAME_OF_CODE(name, ...) name,
enum class Code : std::uint8_t {
  constant,  ///< `bits` are those of a double or an integer
  item,
  step,
  load,      ///< element a of input `bits`, or its last if there is none
  check,     ///< a if it is from 0 to under b; or else 0, and fault `bits` is raised
  quotient,  ///< of a place a, from 0 to under 2^52, and the constant b
  modulo,    ///< likewise
  select,    ///< a ? b : c
  convert,
  total,  ///< a over all steps, or over the first b, joined by the Join `bits`
  pack,   ///< on a GPU: the b elements of input `bits` from a on, which b divides
  part,   ///< element `bits` of the pack a
  // A region's, in which every value is a float.
  operand,       ///< operand `bits`, at the row and column at hand
  number,        ///< number `bits`, which is given at the launch
  mask,          ///< 0, or the scale of what dropout `bits` keeps
  project,       ///< the edge's features in operand `bits`, times the matrix in the next operand
  sum_channels,  ///< a, over the columns of each head
  rank,          ///< an integer that sorts as the double a does, with NaN last
  VICINAL_CODES_OF_ANY_NUMBER(VICINAL_NAME_OF_CODE) VICINAL_CODES_OF_REALS(VICINAL_NAME_OF_CODE)
      bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
};
#undef VICINAL_NAME_OF_CODE

inline constexpr int no_operand = -1;

/// What an i64 is known to lie in.
struct Range {
  Index least = std::numeric_limits<Index>::min();
  Index most = std::numeric_limits<Index>::max();

  bool lies_in(Range outer) const { return least >= outer.least && most <= outer.most; }
  auto operator<=>(const Range&) const = default;
};

/// A float32 holds each of these integers.
inline constexpr Range exact_in_float{-(1 << 24), 1 << 24};

/// Of a type of integer or bool.
Range range_of(DType dtype);

/// Its operands are the places of earlier ones.
struct Instruction {
  Code code;
  Number type;
  int a = no_operand;
  int b = no_operand;
  int c = no_operand;
  std::uint64_t bits = 0;
  Range range = {};

  auto operator<=>(const Instruction&) const = default;
};

enum class Join : std::uint8_t { none, sum, product, max, min };

struct Body {
  std::vector<Instruction> code;
  std::vector<int> results;
};

/// Of a code that the tables above define: what they say, as source.
std::string_view source_of(Code code, Number type);

}  // namespace vicinal::ir
