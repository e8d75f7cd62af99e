#include "vicinal/kernels/loop_nest/loop_nest.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ir/expr.hpp"
#include "vicinal/kernels/gpu_kernel.hpp"
#include "vicinal/kernels/loop_nest/lanes.hpp"

namespace vicinal::ir {
namespace {

/// Uses every code that the type has.
LoopNest formula_of_everything(DType dtype, Join join) {
  Builder builder;
  const Expr item = builder.counter(Code::item, 5);
  const Expr step = builder.counter(Code::step, 256);
  const Expr place = builder.add(
      {Code::check, Number::i64, (quotient(item, 3) + step).place, builder.whole(9).place});
  const Expr loaded = builder.add({Code::load, number_for(dtype), step.place});
  Expr value = select(apply(Code::rank, loaded) < modulo(place, 2), loaded, 2);
  for (int code = static_cast<int>(Code::max); code <= static_cast<int>(Code::shift_right);
       ++code) {
    attempt([&] { value = apply(static_cast<Code>(code), value, loaded); });
  }
  LoopNest nest{builder.finish({total(join, value)})};
  nest.inputs = {{dtype, 256}};
  nest.output = {dtype, 5};
  nest.loop = {256, true};
  return nest;
}

TEST(LoopNest, EveryCodeCompilesForAGpuInEveryType) {
  if constexpr (cuda_built) {
    for (const DType dtype : all_dtypes) {
      const LoopNest nest =
          formula_of_everything(dtype, is_unsigned(dtype) ? Join::max : Join::sum);
      EXPECT_GT(nest.code.size(), 18U);
      const std::string source = cuda_source(nest, {32, 2});
      EXPECT_NE(source.find("*(const Pack<"), std::string::npos);
      for (const int gpu : {75, 90}) {
        EXPECT_NO_THROW(compile_for_gpu(source, gpu)) << name_of(dtype);
      }
    }
  } else {
    GTEST_SKIP() << "this build has no CUDA";
  }
}

TEST(LoopNest, APositionComesBackFromItsCoordinatesForNothing) {
  Builder builder;
  const Expr item = builder.counter(Code::item, 120);
  std::vector<Expr> coordinates = builder.unflatten(item, {4, 1, 5, 6});
  coordinates.erase(coordinates.begin() + 1);
  EXPECT_EQ(builder.flatten(coordinates, {4, 5, 6}), item);
}

TEST(LoopNest, InnerAxesThatStayTogetherAreOneRemainder) {
  Builder builder;
  const Expr item = builder.counter(Code::item, 120);
  const std::vector<Expr> coordinates = builder.unflatten(item, {2, 3, 4, 5});
  EXPECT_EQ(builder.flatten({coordinates.begin() + 1, coordinates.end()}, {3, 4, 5}),
            modulo(item, 60));
  EXPECT_EQ(coordinates[1] * 4 + coordinates[2], modulo(quotient(item, 5), 12));
}

/// A place, and its value at each item as plain arithmetic gives it.
struct Known {
  Expr value;
  std::vector<Index> at;
};

Known random_step(const Known& a, const Known& b, std::mt19937& random) {
  const Index k = std::array{1, 2, 3, 4, 6, 8, 12, 24}[random() % 8];
  const auto of = [&](Expr value, auto plain) {
    Known made{value, a.at};
    std::ranges::transform(a.at, b.at, made.at.begin(), plain);
    return made;
  };
  const bool is_place = std::ranges::min(a.at) >= 0;
  switch (random() % (is_place ? 10 : 6)) {
    case 0:
    case 1:
      return of(a.value * k + b.value, [&](Index x, Index y) { return x * k + y; });
    case 2:
      return of(a.value - b.value + k, [&](Index x, Index y) { return x - y + k; });
    case 3:
      return of(clamped(a.value, k), [&](Index x, Index) { return std::clamp(x, {}, k - 1); });
    case 4:
      return of(select(is_within(a.value, k), b.value, k),
                [&](Index x, Index y) { return x >= 0 && x < k ? y : k; });
    case 5:
      return of(fit(a.value, DType::uint8), [](Index x, Index) { return x & 255; });
    case 6:
    case 7:
      return of(quotient(a.value, k), [&](Index x, Index) { return x / k; });
    default:
      return of(modulo(a.value, k), [&](Index x, Index) { return x % k; });
  }
}

// A GPU drops its bounds checks and its upper 32 bits on the word of these ranges.
TEST(LoopNest, SimplifiedPlacesKeepTheirValuesAndLieInTheirRanges) {
  constexpr Index count = 288;
  Context context(Device::cpu());
  std::mt19937 random(0);  // NOLINT(*-random-generator-seed)
  for (int trial = 0; trial < 400; ++trial) {
    Builder builder;
    std::vector<Known> all{{builder.counter(Code::item, count), std::vector<Index>(count)}};
    std::iota(all[0].at.begin(), all[0].at.end(), 0);
    for (int step = 0; step < 10; ++step) {
      const Known a = all[all.size() - 1 - random() % std::min<std::size_t>(all.size(), 3)];
      const Known made = random_step(a, all[random() % all.size()], random);
      LoopNest nest{builder.finish({all.emplace_back(made).value})};
      nest.output = {DType::int64, count};
      std::vector<Index> found(count);
      plan(context, nest, {{}, reinterpret_cast<std::byte*>(found.data()), nullptr})();
      ASSERT_EQ(found, made.at) << trial;
      const auto [least, most] = std::ranges::minmax(found);
      ASSERT_TRUE((Range{least, most}.lies_in(made.value.range()))) << trial;
    }
  }
}

/// A float, and its value at each item when each instruction is computed alone.
struct KnownFloat {
  Expr value;
  std::vector<float> at;
};

KnownFloat random_link(const KnownFloat& a, const KnownFloat& b, std::mt19937& random) {
  const Code code = std::array{Code::add, Code::subtract, Code::multiply, Code::divide,
                               Code::max, Code::min,      Code::round}[random() % 7];
  KnownFloat made{code == Code::round ? apply(code, a.value) : apply(code, a.value, b.value), a.at};
  Lanes{Simd::portable, std::ssize(a.at), made.at.data()}.apply(code, Number::f32, a.at.data(),
                                                                b.at.data());
  return made;
}

TEST(LoopNest, ChainsInRegistersGiveTheBitsOfSingleInstructions) {
  Context context(Device::cpu());
  std::mt19937 random(0);  // NOLINT(*-random-generator-seed)
  const std::array odd{0.0F, -0.0F, 2.5F, -1.5F, HUGE_VALF, NAN};
  for (int trial = 0; trial < 300; ++trial) {
    const Index count = 2 + static_cast<Index>(random() % 700);
    std::vector<float> input(count);
    for (float& each : input) {
      each = random() % 9 == 0 ? odd[random() % 6] : std::normal_distribution<float>(0, 9)(random);
    }
    Builder builder;
    const auto loaded = [&](Expr place) {
      return builder.add({Code::load, Number::f32, place.place});
    };
    const Expr item = builder.counter(Code::item, count);
    std::vector<KnownFloat> all{
        {loaded(builder.whole(1)), std::vector(count, input[1])},
        {loaded(builder.whole(count - 1) - item), {input.rbegin(), input.rend()}},
        {loaded(item), input}};
    for (int link = 0; link <= trial % 40; ++link) {
      const KnownFloat& other = all[random() % (random() % 8 == 0 ? all.size() : 3)];
      all.push_back(random() % 5 == 0 ? random_link(other, all.back(), random)
                                      : random_link(all.back(), other, random));
    }
    LoopNest nest{builder.finish({all.back().value})};
    nest.output = {DType::float32, count};
    nest.inputs = {nest.output};
    std::vector<float> found(count);
    plan(context, nest,
         {{reinterpret_cast<std::byte*>(input.data())},
          reinterpret_cast<std::byte*>(found.data()),
          nullptr})();
    const auto are_same = [](float a, float b) {
      return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
    };
    ASSERT_TRUE(std::ranges::equal(found, all.back().at, are_same)) << trial;
  }
}

}  // namespace
}  // namespace vicinal::ir
