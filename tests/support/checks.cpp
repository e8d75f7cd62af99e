#include "tests/support/checks.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace vicinal::test {
namespace {

testing::AssertionResult compare(const Tensor& actual, const Tensor& expected, const auto& agree) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << "the shape is " << to_string(actual.shape()) << ", not "
                                       << to_string(expected.shape());
  }
  const ConstAnyMatrix got = actual.view();
  const ConstAnyMatrix wanted = expected.view();
  for (Index row = 0; row < got.rows; ++row) {
    for (Index column = 0; column < got.columns; ++column) {
      if (agree(got.row(row)[column], wanted.row(row)[column])) continue;
      return testing::AssertionFailure()
             << "[" << row << ", " << column << "] is " << got.row(row)[column] << ", not "
             << wanted.row(row)[column];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace

testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance,
                               float least_size) {
  float largest = least_size;
  const ConstAnyMatrix wanted = expected.view();
  for (Index row = 0; row < wanted.rows; ++row) {
    for (Index c = 0; c < wanted.columns; ++c) {
      largest = std::max(largest, std::abs(wanted.row(row)[c]));
    }
  }
  return compare(actual, expected,
                 [&](float a, float b) { return std::abs(a - b) <= tolerance * largest; });
}

testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected) {
  return compare(actual, expected, [](float a, float b) {
    return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
  });
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  double squares = 0;
  double errors = 0;
  for (Index i = 0; i < expected.size(); ++i) {
    const double wanted = expected.data<float>()[i];
    squares += wanted * wanted;
    errors += std::pow(actual.data<float>()[i] - wanted, 2);
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

}  // namespace vicinal::test
