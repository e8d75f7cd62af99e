#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/graph/stored.hpp"

namespace vicinal::test {
namespace {

using Datasets = WithFiles;

TEST(Split, ARareLabelAndEachRangeOfATargetReachEveryPart) {
  const Tensor labels = Tensor::host(DType::float32, {500, 2});
  const Tensor targets = Tensor::host(DType::float32, {500, 1});
  for (Index node = 0; node < 500; ++node) {
    labels.matrix().row(node)[0] = static_cast<float>(node % 2);
    labels.matrix().row(node)[1] = node < 5 ? 1 : 0;
    targets.matrix().row(node)[0] = static_cast<float>(-node);
  }
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    EXPECT_EQ(
        count_part(stratified_split({labels, Task::multilabel}, seed).slice(0, 0, 5), Part::test),
        1);
    EXPECT_EQ(count_part(stratified_split({targets, Task::regression}, seed).slice(0, 100, 50),
                         Part::valid),
              10);
  }
}

TEST_F(Datasets, AStoredDataSetReadsBackWhole) {
  const Dataset stored = generate_dataset(scaled(*find_shape("arxiv"), 0.005), 1);
  write_dataset(folder(), stored);
  const Dataset read = read_dataset(folder());
  EXPECT_TRUE(same_bits(to_dense(read.graph.incoming()), to_dense(stored.graph.incoming())));
  EXPECT_TRUE(same_bits(features_of(read).dense(), features_of(stored).dense()));
  EXPECT_EQ(values_of<std::int32_t>(read.labels), values_of<std::int32_t>(stored.labels));
  EXPECT_EQ(values_of<Part>(read.split), values_of<Part>(stored.split));
  EXPECT_EQ(read.classes, stored.classes);
}

TEST_F(Datasets, ALaterFormatIsRefused) {
  write("edges.csv", "0,1\n");
  write("vicinal.json", R"({"format_version": 99})");
  EXPECT_TRUE(refuses([&] { read_dataset(folder()); }, "upgrade"));
}

TEST(Features, NormalisingIsTheSameSparseOrDense) {
  const Tensor dense = matrix_of({{0, 3, 1}, {0, 0, 0}, {0.25, 0, 0.25}});
  const Tensor expected = matrix_of({{0, 0.75, 0.25}, {0, 0, 0}, {0.25, 0, 0.25}});
  EXPECT_TRUE(close(Features(dense).normalized().dense(), expected));
  EXPECT_TRUE(close(Features(to_sparse(dense)).normalized().dense(), expected));
}

TEST(Splits, AStratifiedSplitTrainsOnEveryClass) {
  std::vector<std::int32_t> labels(100, 0);
  labels.insert(labels.end(), {1, unlabelled});
  const Tensor split = stratified_split({Tensor::of(labels), Task::classes}, 3);
  EXPECT_EQ(count_part(split, Part::train), 61);
  EXPECT_EQ(count_part(split, Part::valid), 20);
  EXPECT_EQ(split.data<Part>()[100], Part::train);
  EXPECT_EQ(split.data<Part>()[101], Part::none);
}

}  // namespace
}  // namespace vicinal::test
