// Random numbers as a function of what they are for (seed, node, step), not of the order in which
// they are drawn. Any thread on any device gets the same ones.
#pragma once

#include <cstdint>

#include "vicinal/core/base.hpp"

namespace vicinal {

class RandomKey {
 public:
  RandomKey() = default;
  VICINAL_HOST_DEVICE explicit RandomKey(std::uint64_t seed) : bits_(mix(seed + golden)) {}

  /// An independent key for each value of `part`.
  VICINAL_HOST_DEVICE RandomKey operator[](Index part) const {
    return RandomKey(bits_ + static_cast<std::uint64_t>(part) * golden);
  }

  VICINAL_HOST_DEVICE std::uint64_t bits() const { return bits_; }

  /// Uniform in [0, 1).
  VICINAL_HOST_DEVICE double uniform() const { return static_cast<double>(bits_ >> 11) * 0x1p-53; }

  /// Uniform in [0, count), for a count of at most 2^32.
  VICINAL_HOST_DEVICE Index below(Index count) const {
    return static_cast<Index>(((bits_ >> 32) * static_cast<std::uint64_t>(count)) >> 32);
  }

  /// Bell-shaped with mean 0 and variance 1: the sum of four uniform numbers.
  VICINAL_HOST_DEVICE float bell() const {
    std::uint64_t sum = 0;
    for (int shift = 0; shift < 64; shift += 16) sum += (bits_ >> shift) & 0xffff;
    constexpr float mean = 2 * 65535.0F;
    constexpr float deviation = 37837.2F;
    return (static_cast<float>(sum) - mean) / deviation;
  }

  /// 32 bits for each `part`, in 32-bit arithmetic that vectorises.
  VICINAL_HOST_DEVICE std::uint32_t word(std::uint32_t part) const {
    std::uint32_t x = static_cast<std::uint32_t>(bits_) + part * 0x9e3779b9U;
    x = (x ^ (x >> 16)) * 0x85ebca6bU + static_cast<std::uint32_t>(bits_ >> 32);
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
  }

 private:
  static constexpr std::uint64_t golden = 0x9e3779b97f4a7c15ULL;

  // The multipliers are SplitMix64's; those in `word` are MurmurHash3's.
  VICINAL_HOST_DEVICE static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
  }

  std::uint64_t bits_ = 0;
};

/// What a user's seed is spent on. Each use draws from its own key.
enum class RandomUse : std::uint8_t {
  weights,
  dropout,
  split,
  generator,
  batches,
  negatives,
  search,
  samples
};

inline RandomKey random_key(std::uint64_t seed, RandomUse use) {
  return RandomKey(seed)[static_cast<Index>(use)];
}

}  // namespace vicinal
