#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// A stable sort by an unsigned key. Bits that all keys share take no pass.
template <class T>
void radix_sort(std::vector<T>& items, const auto& key_of) {
  constexpr int digit_bits = 11;
  constexpr std::uint64_t mask = (1U << digit_bits) - 1;
  std::uint64_t varying = 0;
  for (const T& item : items) varying |= key_of(item) ^ key_of(items.front());
  std::vector<T> sorted(varying == 0 ? 0 : items.size());
  for (int shift = 0; shift < 64 && varying >> shift != 0; shift += digit_bits) {
    while ((varying >> shift & 1U) == 0) ++shift;
    const auto digit = [&](const T& item) { return std::uint64_t{key_of(item)} >> shift & mask; };
    std::array<Index, mask + 1> next{};
    for (const T& item : items) ++next[digit(item)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), Index{0});
    for (const T& item : items) sorted[next[digit(item)]++] = item;
    items.swap(sorted);
  }
}

}  // namespace vicinal
