#include "vicinal/profile/profiler.hpp"

#include <algorithm>

#include "tests/support/devices.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/ir/ops.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal::test {
namespace {

class Profiling : public OnDevice {
 protected:
  Executable product_of_zeros() {
    ir::Function function;
    Bindings bindings(context());
    const ir::Value left = bindings.input(function, context().zeros(DType::float32, {30, 20}));
    const ir::Value right = bindings.input(function, context().zeros(DType::float32, {20, 8}));
    return {ir::Program({matmul(left, right)}), bindings};
  }

  static Index calls_of(const Profiler& profiler, std::string_view name) {
    const auto totals = profiler.findings().totals;
    const auto found = std::ranges::find(totals, name, &profiling::Total::name);
    return found == totals.end() ? 0 : found->calls;
  }
};

TEST_P(Profiling, SeesTheOpsOfAProgramThatWasMadeBeforeIt) {
  const Executable program = product_of_zeros();
  program.run();
  const Profiler profiler({context().device()});
  profiler.watch(context());
  for (int run = 0; run < 3; ++run) {
    const Region region(profiler, "step");
    program.run();
  }
  EXPECT_EQ(calls_of(profiler, "step"), 3);
  EXPECT_EQ(calls_of(profiler, program.steps().at(0).name), 3);
  EXPECT_EQ(program.steps().at(0).cost.flops, 2 * 30 * 20 * 8);
}

TEST_P(Profiling, AProgramThatWasMadeUnderItRunsOnAfterIt) {
  auto profiler = std::make_unique<Profiler>(ProfileOptions{context().device()});
  profiler->watch(context());
  const Executable program = product_of_zeros();
  profiler.reset();
  EXPECT_FALSE(is_traced(context()));
  context().fill(program.result(0).storage(), std::byte{0xff});
  program.run();
  const Tensor product = download(program.result(0));
  EXPECT_EQ(std::ranges::count(product.span<const float>(), 0.0F), 30 * 8);
}

TEST_P(Profiling, ARegionMayOutliveItAndRefusesANegativeCost) {
  auto profiler = std::make_unique<Profiler>(ProfileOptions{context().device()});
  EXPECT_THROW(Region(*profiler, "wrong", {.flops = -1}), InputError);
  const Region region(*profiler, "open\n");
  EXPECT_EQ(calls_of(*profiler, "open?"), 1);
  profiler.reset();
}

VICINAL_ON_CPU_AND_GPU(Profiling);

}  // namespace
}  // namespace vicinal::test
