// One instruction of a formula on many values, in the CPU's vectors. Values are held as the Number
// of their type.
#pragma once

#include "vicinal/core/simd.hpp"
#include "vicinal/ir/scalar.hpp"

namespace vicinal::ir {

/// first + i * slope, in lane i.
struct Ramp {
  Index first;
  Index slope;

  Index at(Index lane) const {
    return static_cast<Index>(static_cast<std::uint64_t>(first) +
                              static_cast<std::uint64_t>(slope) * static_cast<std::uint64_t>(lane));
  }
};

constexpr Index bytes_of(Number type) {
  return type == Number::f32 ? 4 : 8;
}

/// So many lanes, and where their results go.
struct Lanes {
  Simd simd;
  Index count;
  void* result;

  void set(Ramp ramp) const;
  /// To a constant's bits.
  void set(Number type, std::uint64_t bits) const;
  /// Copies the first lane to the others.
  void spread(Number type) const;

  /// Either operand may be the result.
  void apply(Code code, Number type, const void* left, const void* right) const;
  /// Joins all the values into the result's first lane. Their order does not depend on the vectors.
  void join(Join join, Number type, const void* values) const;
  void convert(Number from, Number to, const void* values) const;
  /// The conditions are i64, or of the values' type.
  void select(Number condition, Number type, const void* conditions, const void* yes,
              const void* no) const;
  /// A quotient or a modulo.
  void divide(Code code, const Index* places, Index divisor) const;
  void rank(const double* values) const;
  /// False if a place lies outside its limit, and has become 0.
  bool check(const Index* places, const Index* limits) const;

  /// `type` is that of `dtype`, or f32 for an integer of 8 or 16 bits.
  void load(DType dtype, Number type, const std::byte* input, Ramp places) const;
  /// A place outside the input gives its last element.
  void gather(DType dtype, Number type, const std::byte* input, Index size,
              const Index* places) const;
  void store(DType dtype, const void* values) const;
  /// Of elements that are of that type already, into every `pitch`th place.
  void store_apart(DType dtype, const void* elements, Index pitch) const;
  /// Floats that an int32 holds, or NaN, as narrower integers.
  void store_whole(DType dtype, const float* values) const;
};

}  // namespace vicinal::ir
