#include "tests/support/devices.hpp"

#include <array>
#include <cstdlib>

namespace vicinal::test {

void OnDevice::SetUp() {
  if (GetParam() != Target::cuda) {
    const auto simd = static_cast<Simd>(GetParam());
    if (simd > best_simd()) GTEST_SKIP() << "this processor lacks the instruction set";
    context_ = std::make_unique<Context>(Device::cpu(), simd);
    return;
  }
  if (const std::string obstacle = why_no_gpu(); !obstacle.empty()) {
    if (std::getenv("VICINAL_REQUIRE_GPU") != nullptr) FAIL() << obstacle;
    GTEST_SKIP() << obstacle;
  }
  context_ = std::make_unique<Context>(Device::cuda());
}

Tensor OnDevice::upload(const Tensor& tensor) {
  Tensor copy = context().empty(Layout::padded(tensor.dtype(), tensor.shape()));
  context().fill(copy.storage(), std::byte{0xff});
  context().copy(copy, tensor);
  return copy;
}

Tensor OnDevice::upload_strided(const Tensor& matrix) {
  const Tensor wide =
      context().empty(Layout::contiguous(matrix.dtype(), {matrix.rows(), matrix.columns() + 3}));
  context().fill(wide.storage(), std::byte{0xff});
  Tensor view = wide.slice(1, 1, matrix.columns());
  context().copy(view, matrix);
  return view;
}

Tensor OnDevice::poisoned(Index rows, Index columns) {
  Tensor tensor = context().empty(Layout::padded(DType::float32, {rows, columns}));
  context().fill(tensor.storage(), std::byte{0xff});
  return tensor;
}

std::string target_name(const testing::TestParamInfo<Target>& info) {
  constexpr std::array names{"cpu", "avx2", "avx512", "cuda"};
  return names.at(static_cast<std::size_t>(info.param));
}

}  // namespace vicinal::test
