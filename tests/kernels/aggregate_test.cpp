#include <algorithm>
#include <array>
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "tests/support/workbench.hpp"
#include "vicinal/ir/epilogue.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/spmm/sparse_product.hpp"
#include "vicinal/kernels/topology/reference.hpp"
#include "vicinal/nn/operators.hpp"

namespace vicinal::test {
namespace {

class Aggregation : public OnDevice {
 protected:
  /// With a gradient of ones.
  BothWays run(const Graph& graph, Reduce reduce, const Tensor& input) {
    const Tensor ones = blank(input.rows(), input.columns());
    std::ranges::fill(ones.span<float>(), 1.0F);
    return aggregate_both_ways({context(), graph}, {reduce}, upload(input), upload(ones));
  }
};

TEST_P(Aggregation, EveryWidthMatchesTheReference) {
  const Graph graph = random_graph({.nodes = 70, .edges = 500, .weighted = true}, 1);
  for (const Index width :
       {1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 41, 47, 64, 65, 100, 128, 131, 602}) {
    for (const Reduce reduce : reductions) {
      expect_aggregation({context(), graph}, {reduce, {.chunk_length = 40}, width});
    }
  }
}

TEST_P(Aggregation, RandomGraphsAndTuningsMatchTheReference) {
  for (int seed = 0; seed < 60; ++seed) {
    const RandomKey key(seed);
    const auto coin = [&](int toss) { return key[toss].below(2) == 0; };
    const Graph graph =
        random_graph({.nodes = 1 + key[0].below(200),
                      .edges = key[1].below(3000),
                      .weighted = coin(2),
                      .direction = coin(3) ? Direction::undirected : Direction::as_given},
                     seed);
    const Tuning tuning{.order = coin(4) ? VisitOrder::community : VisitOrder::as_given,
                        .chunk_length = 1 + key[5].below(70),
                        .sort_window = 1 + key[6].below(50),
                        .slice_columns = Index{16} << key[7].below(4),
                        .block_threads = 32 << key[8].below(6)};
    expect_aggregation({context(), graph},
                       {reductions.at(seed % 5), tuning, 1 + key[9].below(150)});
  }
}

TEST_P(Aggregation, AHubOfThirteenThousandIsSummedInFull) {
  const std::vector<NodeId> sources(13'000, 1);
  const std::vector<NodeId> targets(13'000, 0);
  const BothWays sums = run(graph_of(2, sources, targets), Reduce::sum, matrix_of({{5}, {1}}));
  EXPECT_EQ(values_of(sums.output), (std::vector<float>{13'000, 0}));
  EXPECT_EQ(values_of(sums.input_gradient), (std::vector<float>{0, 13'000}));
}

TEST_P(Aggregation, AStridedViewGivesTheBitsOfItsCopy) {
  const GraphShard graph(context(),
                         random_graph({.nodes = 90, .edges = 2000, .weighted = true}, 2));
  for (Index width = 22; const Reduce reduce : reductions) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const Tensor input = convert(random_matrix(90, width += 13, 3), dtype);
      const BothWays strided =
          aggregate_both_ways(graph, {reduce}, upload_strided(input), upload_strided(input));
      const BothWays packed = aggregate_both_ways(graph, {reduce}, upload(input), upload(input));
      EXPECT_TRUE(same_bits(strided.output, packed.output));
      EXPECT_TRUE(same_bits(strided.input_gradient, packed.input_gradient));
    }
  }
}

TEST_P(Aggregation, TheVisitOrderChangesNoBit) {
  const Graph graph = random_graph({.nodes = 300, .edges = 9000, .weighted = true}, 4);
  const Tensor input = upload(random_matrix(300, 40, 5));
  const auto in_order = [&](VisitOrder order) {
    return aggregate_both_ways({context(), graph}, {.tuning = {.order = order}}, input, input)
        .output;
  };
  EXPECT_TRUE(same_bits(in_order(VisitOrder::community), in_order(VisitOrder::as_given)));
}

TEST_P(Aggregation, OneEdgeFiveTimesCountsFiveTimes) {
  const Graph graph = graph_of(2, {0, 0, 0, 0, 0}, {1, 1, 1, 1, 1});
  const BothWays sums = run(graph, Reduce::sum, matrix_of({{2}, {7}}));
  EXPECT_EQ(values_of(sums.output), (std::vector<float>{0, 10}));
  EXPECT_EQ(values_of(sums.input_gradient), (std::vector<float>{5, 0}));
}

TEST_P(Aggregation, MaxIsNegativeOverNegativesAndZeroOverNothing) {
  const BothWays most = run(graph_of(3, {0, 1}, {2, 2}), Reduce::max, matrix_of({{-3}, {-2}, {9}}));
  EXPECT_EQ(values_of(most.output), (std::vector<float>{0, 0, -2}));
  EXPECT_EQ(values_of(most.input_gradient), (std::vector<float>{0, 1, 0}));
}

TEST_P(Aggregation, WithoutEdgesOnlyGcnKeepsTheInput) {
  for (const Reduce reduce : reductions) {
    const BothWays result = run(graph_of(1, {}, {}), reduce, matrix_of({{4}}));
    const float kept = reduce == Reduce::gcn ? 1 : 0;
    EXPECT_EQ(values_of(result.output), std::vector{4 * kept});
    EXPECT_EQ(values_of(result.input_gradient), std::vector{kept});
    EXPECT_EQ(run(Graph(), reduce, blank(0, 3)).output.shape(), (Shape{0, 3}));
  }
}

TEST_P(Aggregation, GcnAddsOnlyTheMissingSelfLoops) {
  const Tensor input = matrix_of({{1}, {10}});
  const Tensor expected = matrix_of({{1}, {5 + std::sqrt(0.5F)}});
  EXPECT_TRUE(close(run(graph_of(2, {0}, {1}), Reduce::gcn, input).output, expected));
  EXPECT_TRUE(close(run(graph_of(2, {0, 1}, {1, 1}), Reduce::gcn, input).output, expected));
}

TEST_P(Aggregation, GcnRefusesANegativeDegree) {
  EXPECT_TRUE(refuses([&] { run(graph_of(2, {0}, {1}, {-3}), Reduce::gcn, blank(2, 1)); },
                      "node 1 a negative degree"));
}

TEST_P(Aggregation, TheEpilogueIsAppliedToWholeAndSplitRows) {
  const Graph graph = random_graph({.nodes = 60, .edges = 900}, 6);
  const Tensor input = random_matrix(60, 21, 7);
  const Tensor bias = random_matrix(1, 21, 8);
  const Tensor step = Tensor::of(std::vector<Index>{3});
  const Tensor expected = blank(60, 21);
  reference::run(
      graph, Reduce::gcn,
      reference::Aggregate{
          input.matrix(),
          expected.matrix(),
          {bias.matrix(), true, input.matrix(), {0.25, RandomKey(1), step.data<Index>()}}});

  Workbench bench({context(), graph}, {{.chunk_length = 16}});
  const ir::Value rows = bench.on_nodes(input);
  const ir::Value sums = nn::aggregate(bench.graph, rows, Reduce::gcn);
  const Executable program = bench.compile(
      {ir::with_epilogue(sums, {bench.fixed(bias), true, rows, {0.25, RandomKey(1)}})});
  program.run();
  EXPECT_EQ(program.steps().size(), 1);
  EXPECT_TRUE(close(download(program.result(0)), expected));
}

TEST_P(Aggregation, OperandsThatDoNotFitAreRefused) {
  const LocalSpmm plan(context(), random_graph({.nodes = 9, .edges = 5000}, 1).incoming());
  const Tensor input = poisoned(9, 4);
  const Storage workspace = context().allocate(plan.workspace_bytes({4}));
  const auto into = [&](const Tensor& output, const Storage& room) {
    return [=, &plan] { plan.run({.input = input.matrix(), .output = output.matrix()}, room); };
  };
  EXPECT_TRUE(refuses(into(input, workspace), "input"));
  EXPECT_TRUE(refuses(into(poisoned(9, 4), {}), "workspace"));
  EXPECT_TRUE(refuses(into(poisoned(8, 4), workspace), "[8, 4]"));
}

TEST_P(Aggregation, ASparseProductDropsWhatTheDenseOneDrops) {
  const Tensor features = to_dense(random_graph({.nodes = 50, .edges = 400}, 1).incoming());
  const Tensor weights = random_matrix(50, 7, 2);
  const Tensor step = Tensor::of(std::vector<Index>{5});
  const Tensor dropped = blank(50, 50);
  Dropout mask{.rate = 0.5, .key = RandomKey(3), .step = step.data<Index>()};
  reference::run(Pointwise{features.matrix(), dropped.matrix(), {.dropout = mask}});

  const SparseMatrix sparse(context(), to_sparse(features));
  const std::array here{upload(weights), upload(step), poisoned(50, 7)};
  mask.step = here[1].data<Index>();
  for (const bool transposed : {false, true}) {
    const Tensor expected = blank(50, 7);
    reference::run(Matmul{dropped.matrix(), weights.matrix(), expected.matrix(), {transposed}});
    sparse.run({transposed, mask, here[0].matrix(), here[2].matrix()},
               context().allocate(sparse.workspace_bytes(7)));
    EXPECT_TRUE(close(download(here[2]), expected)) << transposed;
  }
}

VICINAL_ON_EVERY_TARGET(Aggregation);

}  // namespace
}  // namespace vicinal::test
