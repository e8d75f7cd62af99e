// Assertions on matrices and on errors.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/tensor.hpp"

namespace vicinal::test {

/// Of host matrices: every value within `tolerance` times the largest expected one, or
/// `least_size`.
testing::AssertionResult close(const Tensor& actual, const Tensor& expected,
                               double tolerance = 2e-5, float least_size = 0);

/// What float32 sums and one rounding to this type may cost.
inline double tolerance_of(DType dtype) {
  return 2e-5 + (dtype == DType::bfloat16 ? 0x1p-8 : dtype == DType::float16 ? 0x1p-11 : 0);
}

testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected);

template <class Kind = InputError>
testing::AssertionResult refuses(const std::function<void()>& action, std::string_view words) {
  try {
    action();
  } catch (const Kind& error) {
    const std::string_view message = error.what();
    if (message.find(words) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "\"" << message << "\" lacks \"" << words << "\"";
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// The elements of a contiguous host tensor.
template <class T = float>
std::vector<T> values_of(const Tensor& tensor) {
  const auto values = tensor.span<const T>();
  return {values.begin(), values.end()};
}

/// The norm of the difference, over that of what was expected.
double relative_error(const Tensor& actual, const Tensor& expected);

}  // namespace vicinal::test
