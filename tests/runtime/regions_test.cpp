// Generated kernels, forward and backward, against the float64 reference.
#include "tests/support/checks.hpp"
#include "tests/support/messages.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"

namespace vicinal::test {
namespace {

class Regions : public OnRanks {
 protected:
  void expect_random_functions(int first_seed, int ranks, DType dtype) {
    for (int seed = first_seed; seed < first_seed + 12; ++seed) {
      SCOPED_TRACE(testing::Message() << "seed " << seed);
      const RandomKey key = RandomKey(seed)[-1];
      const Graph graph =
          random_graph({.nodes = 2 + key[0].below(40),
                        .edges = key[1].below(300),
                        .weighted = seed % 3 == 0,
                        .direction = seed % 4 == 0 ? Direction::undirected : Direction::as_given},
                       seed);
      const MessageCase test{
          .heads = 1 + key[2].below(4),
          .channels = seed % 11 == 0         ? 260
                      : key[3].below(2) == 0 ? 8 << key[4].below(3)
                                             : 1 + key[4].below(20),
          .dtype = dtype,
          .tuning = {.chunk_length = 1 + key[5].below(30),
                     .strategy = seed % 2 == 0 ? Strategy::pipelined : Strategy::bulk,
                     .pieces = 3}};
      const MessageFunction function = random_message_function(seed, is_16_bit(dtype));
      on_shards(graph, ranks,
                [&](const GraphShard& shard) { expect_messages(shard, test, function); });
    }
  }
};

TEST_P(Regions, RandomMessageFunctionsMatchTheReference) {
  expect_random_functions(0, 1, DType::float32);
}

TEST_P(Regions, RandomMessageFunctionsMatchOnTwoRanks) {
  expect_random_functions(12, 2, DType::float32);
}

TEST_P(Regions, RandomMessageFunctionsMatchOnThreeRanks) {
  expect_random_functions(24, 3, DType::float32);
}

TEST_P(Regions, RandomMessageFunctionsMatchInBfloat16) {
  expect_random_functions(36, 1, DType::bfloat16);
}

TEST_P(Regions, RandomMessageFunctionsMatchInFloat16OnRanks) {
  expect_random_functions(48, 3, DType::float16);
}

TEST_P(Regions, WideMessagesOfOneHeadMatchInBands) {
  const Graph graph = random_graph({.nodes = 30, .edges = 200}, 1);
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const MessageCase test{.heads = 1, .channels = 301, .tuning = {.chunk_length = 5}};
    on_shards(graph, 1 + seed % 2, [&](const GraphShard& shard) {
      expect_messages(shard, test, random_message_function(seed, false));
    });
  }
}

TEST_P(Regions, NoArrayOfEdgesByWidthExists) {
  const Graph graph = random_graph({.nodes = 100, .edges = 100'000}, 3);
  for (int seed = 0; seed < 4; ++seed) {
    Workbench bench({context(), graph}, {{.chunk_length = 512}});
    const Executable program = bench.compile(
        build(bench, {.heads = 4, .channels = 16}, random_message_function(seed, false)));
    EXPECT_LT(program.arena().bytes, scratch_bytes(graph.edges(), 64) / 16) << seed;
  }
}

TEST_P(Regions, OneProgramRunsOnGraphsOfAnySizeAndBipartiteOnes) {
  ir::Function function;
  const ir::Rows sources = function.rows("sources");
  const ir::GraphRef graph = function.graph(sources, function.rows("targets"));
  const ir::Value x = function.input(ir::Type::matrix(sources, 1));
  const ir::Value y = function.input(ir::Type::matrix(graph.targets(), 1));
  const ir::Program program({segment_max(graph, at_source(graph, x) - at_target(graph, y))});
  const auto run = [&](const std::vector<NodeId>& from, const std::vector<NodeId>& to,
                       const Tensor& xs, const Tensor& ys) {
    Bindings bindings(context());
    const EdgeList edges{upload(Tensor::of(from)), upload(Tensor::of(to)), xs.rows(), ys.rows()};
    bindings.bind(graph, std::make_shared<const Topology>(context(), edges));
    bindings.bind(x, upload(xs));
    bindings.bind(y, upload(ys));
    const Executable bound(program, bindings);
    bound.run();
    return values_of(download(bound.result(0)));
  };
  EXPECT_EQ(run({0, 1, 2}, {0, 0, 0}, matrix_of({{1}, {7}, {3}}), matrix_of({{2}})),
            std::vector<float>{5});
  EXPECT_EQ(run({0, 0}, {2, 0}, matrix_of({{4}}), matrix_of({{1}, {2}, {9}})),
            (std::vector<float>{3, 0, -5}));
}

VICINAL_ON_EVERY_TARGET(Regions);

}  // namespace
}  // namespace vicinal::test
