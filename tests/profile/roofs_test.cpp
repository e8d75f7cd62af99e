#include <cmath>

#include <gtest/gtest.h>

#include "vicinal/core/random.hpp"
#include "vicinal/profile/profile.hpp"

namespace vicinal::profiling {
namespace {

Ceilings round_ceilings() {
  Ceilings ceilings{.device = "a GPU", .on_gpu = true};
  ceilings.rates[Resource::dram] = 1000;
  ceilings.rates[Resource::l2] = 4000;
  ceilings.rates[Resource::l1] = 16000;
  ceilings.rates[Resource::fp32] = 20000;
  ceilings.rates[Resource::fp64] = 10000;
  return ceilings;
}

Total one_second_of(const Cost& cost) {
  return {.name = "op",
          .on_gpu = true,
          .counts = Counts::costs,
          .calls = 1,
          .seconds = 1,
          .amounts = amounts_of(cost, true)};
}

Profile judged(const Cost& cost) {
  return make_profile("", round_ceilings(), {.totals = {one_second_of(cost)}});
}

TEST(Roofs, TheOneThatIsNearestBinds) {
  const auto expect = [](const Cost& cost, Resource roof, double fraction) {
    const ProfileRow row = judged(cost).rows.at(0);
    EXPECT_EQ(row.roof, roof);
    EXPECT_DOUBLE_EQ(row.fraction(), fraction);
    EXPECT_NE(row.verdict.find(name_of(roof)), std::string::npos) << row.verdict;
  };
  expect({.flops = 2000, .bytes = 800}, Resource::dram, 0.8);
  expect({.flops = 2000, .bytes = 200, .reread_bytes = 2600}, Resource::l2, 0.7);
  expect({.flops = 18000, .bytes = 800}, Resource::fp32, 0.9);
  expect({.flops = 3000, .bytes = 100, .arithmetic = Arithmetic::fp64}, Resource::fp64, 0.3);
}

TEST(Roofs, AnOpThatJustBeatsAProbeLiftsItsRoofAndTheReportSaysSo) {
  const Profile profile = judged({.flops = 1, .bytes = 1050});
  EXPECT_DOUBLE_EQ(profile.ceilings.rates[Resource::dram], 1050);
  EXPECT_DOUBLE_EQ(profile.rows.at(0).fraction(), 1);
  EXPECT_EQ(
      profile.notes,
      std::vector<std::string>{
          "The DRAM roof stands at 1.05 kB/s, which 'op' reached; its probe reached 1.00 kB/s."});
}

TEST(Roofs, TrafficThatALevelCouldNotCarryIsPutDownToAFasterOne) {
  const ProfileRow row = judged({.flops = 1, .bytes = 3000}).rows.at(0);
  EXPECT_EQ(row.roof, Resource::l2);
  EXPECT_EQ(row.fractions[Resource::dram], 0);
  EXPECT_NE(row.verdict.find("300% of the DRAM roof"), std::string::npos) << row.verdict;
}

TEST(Roofs, ACostThatCannotBeTrueIsNamedAndNotDrawn) {
  const ProfileRow row = judged({.flops = 40000, .bytes = 10}).rows.at(0);
  EXPECT_FALSE(row.roof);
  EXPECT_EQ(row.fractions, Amounts());
  EXPECT_NE(row.verdict.find("200% of the fp32 FMA roof"), std::string::npos) << row.verdict;
}

TEST(Roofs, NoOpStandsAboveOneWhateverItsCounts) {
  Index draws = 0;
  const auto any_amount = [&] {
    return static_cast<Index>(std::pow(10, 2 + 2.5 * RandomKey(7)[draws++].uniform()));
  };
  Findings findings;
  for (int i = 0; i < 500; ++i) {
    findings.totals.push_back(
        one_second_of({any_amount(), any_amount(), i % 2 == 0 ? Arithmetic::fp32 : Arithmetic::fp64,
                       any_amount()}));
  }
  const Profile profile = make_profile("", round_ceilings(), findings);
  int drawn = 0;
  for (const ProfileRow& row : profile.rows) {
    for (const Resource resource : resources) {
      if (row.fractions[resource] == 0) continue;
      ++drawn;
      EXPECT_LE(row.amounts[resource] / row.seconds, profile.ceilings.rates[resource] * (1 + 1e-9));
    }
  }
  EXPECT_GT(drawn, 500);
}

TEST(Roofs, AmountsHaveThreeDigits) {
  EXPECT_EQ(format_amount(999.7e9, "B"), "1.00 TB");
  EXPECT_EQ(format_amount(65.69e12, "FLOP/s"), "65.7 TFLOP/s");
  EXPECT_EQ(format_amount(0.000'999'7, "s"), "1.00 ms");
  EXPECT_EQ(format_amount(12.5e-6, "s"), "12.5 µs");
  EXPECT_EQ(format_amount(1234, "s"), "1234 s");
  EXPECT_EQ(format_amount(0, ""), "0");
}

}  // namespace
}  // namespace vicinal::profiling
