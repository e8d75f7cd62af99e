#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"

namespace vicinal::test {
namespace {

TEST(Tensor, ASliceSharesItsElements) {
  const Tensor whole = matrix_of({{1, 2, 3}, {4, 5, 6}});
  const Matrix part = whole.slice(1, 1, 2).matrix();
  part.row(1)[0] = 9;
  EXPECT_EQ(values_of(whole), (std::vector<float>{1, 2, 3, 4, 9, 6}));
  EXPECT_FALSE(part.aligned);
}

TEST(Tensor, PaddedRowsStartOnSectors) {
  EXPECT_EQ(Layout::padded(DType::float32, {5, 3}).strides[0], 4);
  EXPECT_EQ(Layout::padded(DType::float32, {5, 41}).strides[0], 48);
}

TEST(Tensor, MisuseNamesTheShapeOrType) {
  const Tensor tensor = blank(2, 3);
  EXPECT_TRUE(refuses([&] { tensor.slice(0, 1, 2); }, "[2, 3]"));
  EXPECT_TRUE(refuses([&] { tensor.reshape({4, 2}); }, "[4, 2]"));
  EXPECT_TRUE(refuses([&] { tensor.data<Index>(); }, "float32"));
}

TEST(Tensor, ASizeThatOverflowsIsRefused) {
  const Index huge = Index{1} << 40;
  EXPECT_TRUE(refuses<MemoryError>([&] { Tensor::host(DType::float32, {huge, huge}); }, "memory"));
}

}  // namespace
}  // namespace vicinal::test
