// A GPU's packs: sixteen bytes of float32 or float16. The host can compute with them too, with the
// same roundings, which is how the GPU's kernels are tested where there is none.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "vicinal/core/half.hpp"

#ifdef __CUDA_ARCH__
#include <cuda_fp16.h>
#endif

namespace vicinal::fdtd {

/// One cell in a 32-bit word.
struct Single {
  static constexpr int cells = 1;

  float value;

  VICINAL_HOST_DEVICE static Single scaled(const float* cells, float by) { return {cells[0] * by}; }
  /// The word one cell before `high`, and that one cell after `low`, where they are neighbours.
  VICINAL_HOST_DEVICE static Single before(Single low, Single /*high*/) { return low; }
  VICINAL_HOST_DEVICE static Single after(Single /*low*/, Single high) { return high; }

  VICINAL_HOST_DEVICE static Single mad(Single a, Single b, Single c) {
    return {fmaf(a.value, b.value, c.value)};
  }
  VICINAL_HOST_DEVICE Single operator+(Single other) const { return {value + other.value}; }
  VICINAL_HOST_DEVICE Single operator-(Single other) const { return {value - other.value}; }
  /// Never fused into a sum, since each kernel might then choose another.
  VICINAL_HOST_DEVICE Single operator*(Single other) const {
#ifdef __CUDA_ARCH__
    return {__fmul_rn(value, other.value)};
#else
    const volatile float product = value * other.value;
    return {product};
#endif
  }
  VICINAL_HOST_DEVICE Single operator-() const { return {-value}; }
  VICINAL_HOST_DEVICE Single magnitude() const { return {fabsf(value)}; }
  VICINAL_HOST_DEVICE bool is_marked() const { return std::bit_cast<std::int32_t>(value) < 0; }
};

/// Two cells in a word, the first in its low half.
struct Halves {
  static constexpr int cells = 2;

  std::uint32_t bits;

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
struct alignas(16) WordQuad {
  using Word = WordType;
  static constexpr int count = 4;
  static constexpr int cells = count * Word::cells;

  std::array<Word, count> words;

  template <class Make>
  VICINAL_HOST_DEVICE static WordQuad of(const Make& make) {
    return {{make(0), make(1), make(2), make(3)}};
  }
  VICINAL_HOST_DEVICE static WordQuad all(Word word) { return {{word, word, word, word}}; }
  VICINAL_HOST_DEVICE static WordQuad scaled(const float* values, float by) {
    return of([=](int i) { return Word::scaled(values + Index{i} * Word::cells, by); });
  }

  /// The cells that lie `Step` from those of a column, in a row that wraps round.
  template <int Step>
  VICINAL_HOST_DEVICE static WordQuad beside(const WordQuad* row, int column, int row_cells) {
    const int last = (row_cells - 1) / cells;
    const int used = row_cells - last * cells;
    if (Step < 0) {
      return row[column].before(column > 0 ? row[column - 1].last() : row[last].last_of(used));
    }
    return column < last ? row[column].after(row[column + 1].first())
                         : row[column].after_part(used, row[0].first());
  }

  VICINAL_HOST_DEVICE Word first() const { return words[0]; }
  VICINAL_HOST_DEVICE Word last() const { return words[count - 1]; }

  /// The cells one before and one after its own, given the nearest word of the neighbouring pack.
  VICINAL_HOST_DEVICE WordQuad before(Word last) const {
    return of([&](int i) { return Word::before(i > 0 ? words[i - 1] : last, words[i]); });
  }
  VICINAL_HOST_DEVICE WordQuad after(Word next) const {
    return of([&](int i) { return Word::after(words[i], i + 1 < count ? words[i + 1] : next); });
  }

  // These two serve a row's last pack, of which only some cells are `used`. They choose among the
  // words, since indexing them would take the pack out of the registers.

  VICINAL_HOST_DEVICE Word last_of(int used) const {
    Word word = first();
    for (int i = 1; i < count; ++i) word = i * Word::cells < used ? words[i] : word;
    return used % Word::cells == 0 ? word : Word::before(word, word);
  }
  VICINAL_HOST_DEVICE WordQuad after_part(int used, Word next) const {
    const Word joint = used % Word::cells == 0 ? next : Word::before(last_of(used), next);
    return of([&](int i) { return i == used / Word::cells ? joint : words[i]; }).after(next);
  }

  VICINAL_HOST_DEVICE static WordQuad mad(WordQuad a, WordQuad b, WordQuad c) {
    return of([&](int i) { return Word::mad(a.words[i], b.words[i], c.words[i]); });
  }
  VICINAL_HOST_DEVICE WordQuad operator+(WordQuad b) const {
    return of([&](int i) { return words[i] + b.words[i]; });
  }
  VICINAL_HOST_DEVICE WordQuad operator-(WordQuad b) const {
    return of([&](int i) { return words[i] - b.words[i]; });
  }
  VICINAL_HOST_DEVICE WordQuad operator*(WordQuad b) const {
    return of([&](int i) { return words[i] * b.words[i]; });
  }
  VICINAL_HOST_DEVICE WordQuad operator-() const {
    return of([&](int i) { return -words[i]; });
  }
  VICINAL_HOST_DEVICE WordQuad magnitude() const {
    return of([&](int i) { return words[i].magnitude(); });
  }
  VICINAL_HOST_DEVICE bool is_marked() const { return first().is_marked(); }
};

/// A copy that nvcc must make where it is written, as it cannot know that `blockIdx.z` is zero.
/// Left to itself, it puts off the copies of a whole loop to one place, and runs out of registers.
template <class Word>
VICINAL_HOST_DEVICE WordQuad<Word> moved(WordQuad<Word> pack) {
#ifdef __CUDA_ARCH__
  for (Word& word : pack.words) {
    word = std::bit_cast<Word>(std::bit_cast<std::uint32_t>(word) ^ blockIdx.z);
  }
#endif
  return pack;
}

}  // namespace vicinal::fdtd
