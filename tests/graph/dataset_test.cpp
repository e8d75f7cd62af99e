#include "vicinal/graph/dataset.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/read_graph.hpp"
#include "vicinal/graph/stored.hpp"

namespace vicinal::test {
namespace {

using Datasets = WithFiles;

TEST_F(Datasets, EdgeListsAsPeopleSaveThemGiveOneGraph) {
  const Tensor expected = to_dense(graph_of(3, {0, 2}, {1, 0}).incoming());
  for (const char* text :
       {"source,target\n0,1\n2,0\n", "0,1\n2,0", "# note\n0\t1\n\n2  0\n",
        "\xef\xbb\xbfSource;Target\r\n0;1\r\n2;0\r\n", "target,source\r1,0\r0,2\r",
        "dst_id,src_id\n1,0\n0,2\n", "\"src\",\"dst\",kind\n\"0\",1.0,a\n2,0,b\n"}) {
    EXPECT_TRUE(same_bits(to_dense(read_graph(write("e.csv", text)).incoming()), expected)) << text;
  }
}

TEST_F(Datasets, ABadEdgeNamesItsLine) {
  const auto reading = [&](const char* text) {
    return [&, text] { read_graph(write("e.csv", text), {.nodes = 3}); };
  };
  EXPECT_TRUE(refuses(reading("0,1\n1,x\n"), "line 2: the target is 'x'"));
  EXPECT_TRUE(refuses(reading("0,1\n#N/A,2\n"), "line 2: the source is '#N/A'"));
  EXPECT_TRUE(refuses(reading("0,1\n1\n"), "line 2: the target is missing"));
  EXPECT_TRUE(refuses(reading("0,1\n1,2,0\n"), "line 2: it has 3 fields"));
  EXPECT_TRUE(refuses(reading("0,1\n3,1\n"), "line 2: the source is 3, out of range for 3 nodes"));
  EXPECT_TRUE(refuses(reading("0,1,inf\n"), "line 1: the weight is 'inf'"));
}

TEST_F(Datasets, AnyDamageToATextFileGivesAGraphOrAnInputError) {
  const std::string_view noise = "0123456789,;\t \"\r\n#%-.ex";
  int refused = 0;
  for (int seed = 0; seed < 400; ++seed) {
    std::string text =
        seed % 2 == 0 ? "source,target,weight\n0,1,0.5\n2,0,3\n"
                      : "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 .5\n3 1 3\n";
    const RandomKey key(seed);
    text[text.size() - 1 - key[0].below(25)] = noise[key[1].below(std::ssize(noise))];
    try {
      EXPECT_EQ(read_graph(write("e.txt", text), {.nodes = 3}).nodes(), 3);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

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

TEST_F(Datasets, LabelsAndSplitsAreKeyedByNode) {
  const Tensor labels = read_labels(write("labels.csv", "node,label\n2,1\n0,4\n"), 3).values;
  EXPECT_EQ(values_of<std::int32_t>(labels), (std::vector<std::int32_t>{4, unlabelled, 1}));
  const Tensor split = read_split(write("split.csv", "node,split\n2,train\n0,Test\n"), labels);
  EXPECT_EQ(values_of<Part>(split), (std::vector{Part::test, Part::none, Part::train}));
  EXPECT_TRUE(refuses([&] { read_split(write("split.csv", "1,train\n"), labels); }, "no label"));
  EXPECT_TRUE(
      refuses([&] { read_labels(write("labels.csv", "1\n0\n"), 3); }, "2 rows for 3 nodes"));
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
  EXPECT_TRUE(refuses([&] { write_dataset(folder(), stored); }, "already exists"));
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
