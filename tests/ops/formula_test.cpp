#include <gtest/gtest.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ops/formula/expr.hpp"

namespace vicinal::formula {
namespace {

/// Uses every code that the type has.
Formula formula_of_everything(DType dtype, Join join) {
  Builder builder;
  const Expr item = builder.add({Code::item, Number::i64});
  const Expr step = builder.add({Code::step, Number::i64});
  const Expr place = builder.add(
      {Code::check, Number::i64, (quotient(item, 3) + step).place, builder.whole(9).place});
  const Expr loaded = builder.add({Code::load, number_for(dtype), place.place});
  Expr value = select(apply(Code::rank, loaded) < 0, loaded, 2);
  for (int code = static_cast<int>(Code::max); code <= static_cast<int>(Code::shift_right);
       ++code) {
    attempt([&] { value = apply(static_cast<Code>(code), value, loaded); });
  }
  Formula formula = builder.finish(value);
  formula.inputs = {{dtype, 9}};
  formula.output = {dtype, 5};
  formula.join = join;
  formula.steps = 100;
  return formula;
}

TEST(Formula, EveryCodeCompilesForAGpuInEveryType) {
  if constexpr (cuda_built) {
    for (const DType dtype : all_dtypes) {
      const Formula formula =
          formula_of_everything(dtype, is_unsigned(dtype) ? Join::max : Join::sum);
      EXPECT_GT(formula.code.size(), 18U);
      EXPECT_NO_THROW(compile_for_gpu(cuda_source(formula), 75)) << name_of(dtype);
    }
  } else {
    GTEST_SKIP() << "this build has no CUDA";
  }
}

TEST(Formula, APositionComesBackFromItsCoordinatesForNothing) {
  Builder builder;
  const Expr item = builder.add({Code::item, Number::i64});
  std::vector<Expr> coordinates = builder.unflatten(item, {4, 1, 5, 6});
  coordinates.erase(coordinates.begin() + 1);
  EXPECT_EQ(builder.finish(builder.flatten(coordinates, {4, 5, 6})).code.size(), 1U);
}

}  // namespace
}  // namespace vicinal::formula
