// Functions of one float, to a few units in the last place. Unlike the standard ones they
// vectorise.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "vicinal/kernels/exponential.hpp"

namespace vicinal::quick {

/// With the highest power first.
template <std::size_t Count>
[[gnu::always_inline]] inline float polynomial(float x, const std::array<float, Count>& factors) {
  float sum = factors.front();
#pragma GCC unroll 8
  for (std::size_t i = 1; i < Count; ++i) sum = sum * x + factors[i];
  return sum;
}

inline float exp(float x) {
  const float power = exp_nonpositive(x > 0 ? -0.5F * x : x);
  return x > 0 ? 1 / power / power : x < -87 ? 0 : power;
}

inline float log(float x) {
  using Limits = std::numeric_limits<float>;
  const bool is_tiny = x < Limits::min();
  const auto bits = std::bit_cast<std::uint32_t>(is_tiny ? x * 0x1p24F : x);
  // x = 2^twos * rest, where the rest is from 1 / sqrt(2) to sqrt(2).
  constexpr auto least = std::bit_cast<std::uint32_t>(std::numbers::sqrt2_v<float> / 2);
  const std::int32_t twos = static_cast<std::int32_t>(bits - least) >> 23;
  const auto rest = std::bit_cast<float>(bits - (static_cast<std::uint32_t>(twos) << 23));
  const float s = (rest - 1) / (rest + 1);
  const float near_one = s * polynomial<5>(s * s, {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2});
  const float whole =
      static_cast<float>(is_tiny ? twos - 24 : twos) * std::numbers::ln2_v<float> + near_one;
  const float outside = x == 0 ? -Limits::infinity() : Limits::quiet_NaN();
  return x > 0 ? (x > Limits::max() ? x : whole) : outside;
}

/// The ratio makes up for what 1 + x rounds away.
inline float log1p(float x) {
  const float sum = 1 + x;
  const float whole = log(sum) * (x > 0x1p24F ? 1 : x / (sum - 1));
  return sum == 1 ? x : whole;
}

inline float tanh(float x) {
  const float series =
      x * polynomial<5>(x * x, {62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1});
  const float power = exp_nonpositive(-2 * std::abs(x));
  return std::abs(x) < 0.25F ? series : std::copysign((1 - power) / (1 + power), x);
}

inline float erf(float x) {
  const float series =
      2 * std::numbers::inv_sqrtpi_v<float> * x *
      polynomial<6>(x * x, {-1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1});
  // A least-squares fit of exp(x^2) * erfc(x), from 0.5 to 4.2.
  const float scaled = polynomial<7>(1 / (1 + 0.5F * std::abs(x)),
                                     {0.040055655F, -0.367501143F, 0.829126867F, -0.207304899F,
                                      0.455650717F, 0.246972738F, 0.00294785256F});
  return std::abs(x) < 0.5F ? series : std::copysign(1 - exp_nonpositive(-x * x) * scaled, x);
}

/// The largest angle that `sin` and `cos` take.
inline constexpr float widest_angle = 1e5;

/// Of x + quarters * pi / 2. The whole half turns are taken off in float64.
inline float shifted_sine(float x, double quarters) {
  const double halves = std::rint(x * std::numbers::inv_pi + quarters / 2);
  const auto rest = static_cast<float>(x - (halves - quarters / 2) * std::numbers::pi);
  const float sine =
      rest * polynomial<7>(rest * rest, {1.0F / 6227020800.0F, -1.0F / 39916800.0F, 1.0F / 362880,
                                         -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1});
  return 2 * std::rint(halves / 2) == halves ? sine : -sine;
}

inline float sin(float x) {
  return x == 0 ? x : shifted_sine(x, 0);
}

inline float cos(float x) {
  return shifted_sine(x, 1);
}

}  // namespace vicinal::quick
