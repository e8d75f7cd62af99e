#include "vicinal/core/half.hpp"

#include <cmath>

#include <gtest/gtest.h>

namespace vicinal::test {
namespace {

TEST(Narrow, EveryValueSurvivesAndHalfwayRoundsToEven) {
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    for (std::uint16_t bits = 0; std::isfinite(widen(bits + 1, dtype)); ++bits) {
      const float value = widen(bits, dtype);
      const float halfway = value / 2 + widen(bits + 1, dtype) / 2;
      ASSERT_EQ(narrow(-value, dtype), bits | 0x8000);
      ASSERT_EQ(narrow(halfway, dtype), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(halfway, 0.0F), dtype), bits);
      ASSERT_EQ(narrow(std::nextafter(halfway, INFINITY), dtype), bits + 1);
    }
    EXPECT_TRUE(std::isnan(widen(narrow(NAN, dtype), dtype)));
    EXPECT_EQ(widen(narrow(-INFINITY, dtype), dtype), -INFINITY);
  }
}

TEST(Narrow, Float16HasItsStandardRange) {
  EXPECT_EQ(from_float16(1), 0x1p-24F);
  EXPECT_EQ(from_float16(0x3c00), 1);
  EXPECT_EQ(from_float16(to_float16(65519)), 65504);
  EXPECT_EQ(from_float16(to_float16(65520)), INFINITY);
}

}  // namespace
}  // namespace vicinal::test
