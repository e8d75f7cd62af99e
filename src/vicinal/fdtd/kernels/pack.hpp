// A GPU's packs: eight bytes of float32 or float16. The host can compute with them too, with the
// same roundings, which is how the GPU's kernels are tested where there is none.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "vicinal/core/narrow.hpp"

#ifdef __CUDA_ARCH__
#include <cuda_fp16.h>
#endif

namespace vicinal::fdtd {

/// One cell in a 32-bit word.
struct Single {
  using Scalar = float;
  static constexpr int cells = 1;

  float value;

  VICINAL_HOST_DEVICE static Single of(const Scalar* cells) { return {cells[0]}; }
  VICINAL_HOST_DEVICE static Single scaled(const float* cells, float by) { return {cells[0] * by}; }
  /// The word one cell before `high`, and that one cell after `low`, where they are neighbours.
  VICINAL_HOST_DEVICE static Single before(Single low, Single /*high*/) { return low; }
  VICINAL_HOST_DEVICE static Single after(Single /*low*/, Single high) { return high; }

  VICINAL_HOST_DEVICE static Single mad(Single a, Single b, Single c) {
    return {fmaf(a.value, b.value, c.value)};
  }
  VICINAL_HOST_DEVICE Single operator+(Single other) const { return {value + other.value}; }
  VICINAL_HOST_DEVICE Single operator-(Single other) const { return {value - other.value}; }
  VICINAL_HOST_DEVICE Single operator*(Single other) const { return {value * other.value}; }
  VICINAL_HOST_DEVICE Single operator-() const { return {-value}; }
  VICINAL_HOST_DEVICE Single magnitude() const { return {fabsf(value)}; }
  VICINAL_HOST_DEVICE bool is_marked() const { return std::bit_cast<std::int32_t>(value) < 0; }
};

/// Two cells in a word, the first in its low half.
struct Halves {
  using Scalar = std::uint16_t;
  static constexpr int cells = 2;

  std::uint32_t bits;

  VICINAL_HOST_DEVICE static Halves of(const Scalar* cells) {
    return {cells[0] | std::uint32_t{cells[1]} << 16};
  }
  VICINAL_HOST_DEVICE static Halves scaled(const float* cells, float by) {
    return {to_float16(cells[0] * by) | std::uint32_t{to_float16(cells[1] * by)} << 16};
  }
  VICINAL_HOST_DEVICE static Halves before(Halves low, Halves high) {
    return {low.bits >> 16 | high.bits << 16};
  }
  VICINAL_HOST_DEVICE static Halves after(Halves low, Halves high) { return before(low, high); }
  VICINAL_HOST_DEVICE bool is_marked() const { return (bits & 0x8000) != 0; }

#ifdef __CUDA_ARCH__
  __device__ __half2 native() const { return reinterpret_cast<const __half2&>(bits); }
  __device__ static Halves from(__half2 native) {
    return {reinterpret_cast<const std::uint32_t&>(native)};
  }
  __device__ static Halves mad(Halves a, Halves b, Halves c) {
    return from(__hfma2(a.native(), b.native(), c.native()));
  }
  __device__ Halves operator+(Halves b) const { return from(__hadd2_rn(native(), b.native())); }
  __device__ Halves operator-(Halves b) const { return from(__hsub2_rn(native(), b.native())); }
  __device__ Halves operator*(Halves b) const { return from(__hmul2_rn(native(), b.native())); }
  __device__ Halves operator-() const { return from(__hneg2(native())); }
  __device__ Halves magnitude() const { return from(__habs2(native())); }
#else
  VICINAL_HOST_DEVICE static Halves mad(Halves a, Halves b, Halves c) {
    const auto half = [&](int shift) -> std::uint32_t {
      const auto wide = [&](Halves word) { return from_float16(word.bits >> shift & 0xffff); };
      return to_float16(wide(a) * wide(b) + wide(c));
    };
    return {half(0) | half(16) << 16};
  }
  VICINAL_HOST_DEVICE Halves operator+(Halves b) const { return mad(*this, {0x3c003c00}, b); }
  VICINAL_HOST_DEVICE Halves operator-(Halves b) const { return *this + -b; }
  VICINAL_HOST_DEVICE Halves operator*(Halves b) const { return mad(*this, b, {0x80008000}); }
  VICINAL_HOST_DEVICE Halves operator-() const { return {bits ^ 0x80008000}; }
  VICINAL_HOST_DEVICE Halves magnitude() const { return {bits & 0x7fff7fff}; }
#endif
};

template <class WordType>
struct alignas(8) WordPair {
  using Word = WordType;
  using Scalar = typename Word::Scalar;
  static constexpr int cells = 2 * Word::cells;

  Word low;
  Word high;

  VICINAL_HOST_DEVICE static WordPair scaled(const float* values, float by) {
    return {Word::scaled(values, by), Word::scaled(values + Word::cells, by)};
  }

  /// The cells that lie `Step` from those of a column, in a row that wraps round.
  template <int Step>
  VICINAL_HOST_DEVICE static WordPair beside(const WordPair* row, int column, int row_cells) {
    std::array<Scalar, cells> values{};
    for (int i = 0; i < cells; ++i) {
      const int cell = column * cells + i + Step;
      const int wrapped = cell < 0 ? row_cells - 1 : cell < row_cells ? cell : 0;
      values[i] = reinterpret_cast<const Scalar*>(row)[wrapped];
    }
    return {Word::of(&values[0]), Word::of(&values[Word::cells])};
  }

  /// The same, given the nearest word of the neighbouring pack.
  VICINAL_HOST_DEVICE WordPair before(Word last) const {
    return {Word::before(last, low), Word::before(low, high)};
  }
  VICINAL_HOST_DEVICE WordPair after(Word next) const {
    return {Word::after(low, high), Word::after(high, next)};
  }

  VICINAL_HOST_DEVICE static WordPair mad(WordPair a, WordPair b, WordPair c) {
    return {Word::mad(a.low, b.low, c.low), Word::mad(a.high, b.high, c.high)};
  }
  VICINAL_HOST_DEVICE WordPair operator+(WordPair b) const { return {low + b.low, high + b.high}; }
  VICINAL_HOST_DEVICE WordPair operator-(WordPair b) const { return {low - b.low, high - b.high}; }
  VICINAL_HOST_DEVICE WordPair operator*(WordPair b) const { return {low * b.low, high * b.high}; }
  VICINAL_HOST_DEVICE WordPair operator-() const { return {-low, -high}; }
  VICINAL_HOST_DEVICE WordPair magnitude() const { return {low.magnitude(), high.magnitude()}; }
  VICINAL_HOST_DEVICE bool is_marked() const { return low.is_marked(); }
};

/// A swap that nvcc must make where it is written. Left to itself, it puts off the swaps of a whole
/// loop to one place, where it then needs registers for two copies.
template <class Word>
VICINAL_HOST_DEVICE void trade(WordPair<Word>& a, WordPair<Word>& b) {
  const auto copy = [](Word word) {
    auto bits = std::bit_cast<std::uint32_t>(word);
#ifdef __CUDA_ARCH__
    asm volatile("mov.b32 %0, %1;" : "=r"(bits) : "r"(bits));
#endif
    return std::bit_cast<Word>(bits);
  };
  const WordPair<Word> first{copy(a.low), copy(a.high)};
  a = {copy(b.low), copy(b.high)};
  b = first;
}

}  // namespace vicinal::fdtd
