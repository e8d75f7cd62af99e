// The two 16-bit floats, as bits. Both round to nearest, ties to even.
#pragma once

#include <bit>
#include <cstdint>

#include "vicinal/core/dtype.hpp"

namespace vicinal {

VICINAL_HOST_DEVICE inline float from_bfloat16(std::uint32_t bits) {
  return std::bit_cast<float>(bits << 16);
}

VICINAL_HOST_DEVICE inline std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

VICINAL_HOST_DEVICE inline float from_float16(std::uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  // In a float's places the bits are 2^112 times too small, subnormal ones included.
  const std::uint32_t placed = (bits & 0x7fffU) << 13;
  const float magnitude = (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(placed | 0x7f800000)
                                                    : std::bit_cast<float>(placed) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
#endif
}

VICINAL_HOST_DEVICE inline std::uint16_t to_float16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t bits = 0;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & 0x7fffffff;
  const auto magnitude = std::bit_cast<float>(bits);
  if (value != value) return 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  // Floats near a half lie as far apart as subnormal float16s do, so the sum rounds as they must.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ff);
  return sign | (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
#endif
}

VICINAL_HOST_DEVICE inline float widen(std::uint16_t bits, DType dtype) {
  return dtype == DType::bfloat16 ? from_bfloat16(bits) : from_float16(bits);
}

VICINAL_HOST_DEVICE inline std::uint16_t narrow(float value, DType dtype) {
  return dtype == DType::bfloat16 ? to_bfloat16(value) : to_float16(value);
}

}  // namespace vicinal
