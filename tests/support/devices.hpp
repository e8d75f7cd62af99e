// A fixture that runs each test on every back end.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <gtest/gtest.h>

#include "vicinal/core/context.hpp"

namespace vicinal::test {

enum class Target : std::uint8_t { portable, avx2, avx512, cuda };

/// A back end that this machine lacks is skipped, but a GPU fails under VICINAL_REQUIRE_GPU.
class OnDevice : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;

  Context& context() { return *context_; }
  /// A copy on the device with padded rows, also on the CPU.
  Tensor upload(const Tensor& tensor);
  /// A copy whose rows lie at odd addresses, between other values.
  Tensor upload_strided(const Tensor& matrix);
  /// NaNs, so that a value that is never written fails any comparison.
  Tensor poisoned(Index rows, Index columns);
  Tensor download(const Tensor& tensor) { return context().download(tensor); }

 private:
  std::unique_ptr<Context> context_;
};

std::string target_name(const testing::TestParamInfo<Target>& info);

}  // namespace vicinal::test

#define VICINAL_ON_EVERY_TARGET(Suite)                                                        \
  INSTANTIATE_TEST_SUITE_P(                                                                   \
      , Suite, testing::Values(Target::portable, Target::avx2, Target::avx512, Target::cuda), \
      target_name)

/// For tests of what does not depend on the instruction set.
#define VICINAL_ON_CPU_AND_GPU(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Target::portable, Target::cuda), target_name)
