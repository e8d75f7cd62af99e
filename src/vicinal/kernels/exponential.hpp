#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// e^x for x <= 0, to a few units in the last place. Unlike std::exp, it vectorises on the CPU.
VICINAL_HOST_DEVICE inline float exp_nonpositive(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  x = x < -87 ? -87 : x;  // the smallest whose power of two is a normal float
  // Adding 1.5 * 2^23 rounds to a whole number and leaves that in the low bits.
  constexpr float shift = 0x1.8p23F;
  const float shifted = x * std::numbers::log2e_v<float> + shift;
  const float twos = shifted - shift;
  // ln 2 in two parts, the first short enough to multiply exactly.
  const float r = (x - twos * 0x1.62e4p-1F) - twos * 0x1.7f7d1cp-20F;
  float series = 1.0F / 5040;
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 1.0F / 2;
  series = (series * r + 1) * r + 1;
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
#endif
}

}  // namespace vicinal
