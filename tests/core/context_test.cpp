#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"

namespace vicinal::test {
namespace {

using Contexts = OnDevice;

TEST_P(Contexts, CopiesKeepEveryBitWhateverTheStrides) {
  const Tensor original = random_matrix(37, 13, 1);
  EXPECT_TRUE(same_bits(download(upload(upload_strided(original))), original));
}

TEST_P(Contexts, MemoryIsCountedUntilItIsFreed) {
  {
    const Storage storage = context().allocate(1000);
  }
  const Storage kept = context().allocate(300);
  EXPECT_EQ(context().memory().bytes, 300);
  EXPECT_EQ(context().memory().peak_bytes, 1000);
  EXPECT_EQ(context().memory().allocations, 2);
}

TEST_P(Contexts, TooMuchMemoryIsRefusedAndWorkGoesOn) {
  EXPECT_TRUE(refuses<MemoryError>([&] { context().allocate(Index{1} << 50); }, "memory"));
  EXPECT_TRUE(same_bits(download(context().zeros(DType::float32, {2, 2})), blank(2, 2)));
}

TEST_P(Contexts, RecordedWorkRunsWhenReplayed) {
  const Tensor ones = matrix_of({{1, 1}});
  const Tensor tensor = upload(ones);
  const Work clear = context().record([&] { context().fill(tensor.storage(), std::byte{0}); });
  EXPECT_TRUE(same_bits(download(tensor), ones));
  clear();
  EXPECT_TRUE(same_bits(download(tensor), blank(1, 2)));
}

VICINAL_ON_CPU_AND_GPU(Contexts);

TEST(Devices, AskingForAGpuNeverGivesTheCpu) {
  if (why_no_gpu().empty()) {
    EXPECT_TRUE(choose_device("cuda").is_gpu());
  } else {
    EXPECT_TRUE(refuses<Error>([] { choose_device("cuda"); }, why_no_gpu()));
  }
  EXPECT_TRUE(refuses([] { choose_device("tpu"); }, "no device 'tpu'"));
}

}  // namespace
}  // namespace vicinal::test
