#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/core/recycler.hpp"
#include "vicinal/core/staging.hpp"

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

TEST_P(Contexts, StagedCopiesKeepEveryBitWhereverATileEnds) {
  Staging staging(context());
  for (const Index rows : {1, 1023, 1024, 1025, 2048, 5001, 1024}) {
    const Tensor original = random_matrix(rows, 1024, rows);
    const Tensor there = context().empty(original.layout());
    staging.queue_copy(there, original);
    EXPECT_TRUE(same_bits(download(there), original)) << rows;
    for (const Tensor& back : {blank(rows, 1024), context().pinned(original.layout())}) {
      staging.queue_copy(back, there);
      context().synchronize();
      EXPECT_TRUE(same_bits(back, original)) << rows;
    }
  }
}

TEST_P(Contexts, ALargeMatrixOrVectorArrivesWhole) {
  constexpr Index rows = 2'200'003;
  const Tensor values = Tensor::host(DType::int32, {31 * rows});
  std::iota(values.data<NodeId>(), values.data<NodeId>() + values.size(), 0);
  for (const Tensor& given : {values, values.reshape({rows, 31})}) {
    EXPECT_EQ(context().wants_tiles(given), context().on_gpu());
    const Tensor back = context().download(context().to_device(given));
    EXPECT_TRUE(std::ranges::equal(back.span<NodeId>(), values.span<NodeId>()));
  }
}

TEST_P(Contexts, ARecyclerGivesFreedBlocksOutAgain) {
  Storage lasting;
  {
    const Recycler recycler(context());
    lasting = context().allocate(100'000);
    for (Index bytes = 100'000; bytes < 200'000; bytes += 100) {
      EXPECT_NE(context().allocate(bytes).data, lasting.data);
    }
    EXPECT_LT(context().memory().allocations, 10);
    EXPECT_LT(context().memory().peak_bytes, 400'000);
  }
  lasting = {};
  EXPECT_EQ(context().memory().bytes, 0);
}

TEST_P(Contexts, TilesFillEveryRow) {
  constexpr Index rows = 3'000'001;
  const Tensor filled = context().in_tiles(
      context().empty(Layout::padded(DType::float32, {rows, 7})),
      [](Index first, const Tensor& tile) {
        for (Index row = 0; row < tile.rows(); ++row) {
          std::fill_n(tile.matrix().row(row), 7, static_cast<float>(first + row));
        }
      });
  const Tensor back = context().download(filled);
  Index wrong = 0;
  for (Index i = 0; const float value : back.span<float>()) {
    wrong += static_cast<Index>(value) == i++ / 7 ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0);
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
