#include "vicinal/kernels/spmm/dense_blocks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "tests/support/workbench.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/gnn/aggregator.hpp"
#include "vicinal/graph/communities.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/spmm/blocked.hpp"
#include "vicinal/kernels/topology/reference.hpp"

namespace vicinal::test {
namespace {

std::optional<DenseBlocks> blocks_of(const Csr& matrix, bool must_pay) {
  Context context(Device::cpu());
  return find_dense_blocks(matrix, find_communities(context, matrix), must_pay);
}

/// The matrix that they and the rest add up to.
Csr joined(const DenseBlocks& dense) {
  std::vector<NodeId> rows = values_of<NodeId>(entry_rows(dense.rest));
  std::vector<NodeId> columns = values_of<NodeId>(dense.rest.indices);
  for (const Panel& panel : dense.panels.records<Panel>()) {
    for (const DenseBlock& block :
         dense.blocks.records<DenseBlock>().subspan(panel.first_block, panel.blocks)) {
      for (int i = 0; i < DenseBlock::rows * DenseBlock::columns; ++i) {
        const auto [row, column] = std::div(i, DenseBlock::columns);
        if (!block.has(row, column)) continue;
        rows.push_back(dense.order.data<NodeId>()[panel.first_place + row]);
        columns.push_back(block.sources.at(column));
      }
    }
  }
  return make_csr(dense.rest.rows, dense.rest.columns, {rows, columns});
}

void expect_whole(const Csr& matrix, const DenseBlocks& dense) {
  const Csr whole = joined(dense);
  EXPECT_EQ(values_of<Index>(whole.offsets), values_of<Index>(matrix.offsets));
  EXPECT_EQ(values_of<NodeId>(whole.indices), values_of<NodeId>(matrix.indices));
}

/// Five hubs, each of which every node points to.
Graph five_hubs(NodeId nodes) {
  std::vector<NodeId> sources;
  std::vector<NodeId> targets;
  for (NodeId i = 0; i < 5 * nodes; ++i) {
    sources.push_back(i / 5);
    targets.push_back(i % 5);
  }
  return graph_of(nodes, sources, targets);
}

DenseBlocks as_one_community(const Graph& graph) {
  const Tensor labels = Tensor::of(std::vector<NodeId>(graph.nodes()));
  return find_dense_blocks(graph.incoming(), labels, false).value_or(DenseBlocks());
}

TEST(DenseBlocks, AndTheRestHoldEveryEntryOnceOnAnyThreads) {
  const int threads = thread_count();
  for (int seed = 0; seed < 20; ++seed) {
    const RandomKey key(seed);
    const Graph graph =
        random_graph({.nodes = 20 + key[0].below(500), .edges = 3000 + key[1].below(9000)}, seed);
    std::vector<DenseBlocks> found;
    for (const int count : {1, 3}) {
      set_thread_count(count);
      found.push_back(blocks_of(graph.incoming(), false).value_or(DenseBlocks()));
    }
    EXPECT_LT(found[0].rest.entries(), graph.edges());
    expect_whole(graph.incoming(), found[0]);
    EXPECT_EQ(values_of<std::int8_t>(found[0].blocks), values_of<std::int8_t>(found[1].blocks));
  }
  set_thread_count(threads);
}

TEST(DenseBlocks, OfHubsTakeNoMoreThanAPanelMay) {
  const Graph graph = five_hubs(17'000);
  const DenseBlocks dense = as_one_community(graph);
  EXPECT_EQ(dense.panels.records<Panel>().front().blocks * DenseBlock::columns, 1 << 14);
  expect_whole(graph.incoming(), dense);
}

TEST(DenseBlocks, PayInTightCommunitiesButNotWithoutStructure) {
  GraphShape shape{"tight", 20'000, 3'000'000, 500, 0.9, 1, 2};
  const Graph tight = generate_graph(shape, 1);
  const DenseBlocks dense =
      blocks_of(tight.incoming(), true).value_or(DenseBlocks{.rest = tight.incoming()});
  EXPECT_LT(3 * dense.rest.entries(), tight.edges());
  shape.community_size = 0;
  shape.wiring = Wiring::uniform;
  EXPECT_FALSE(blocks_of(generate_graph(shape, 1).incoming(), true));
}

class DenseSums : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped() || HasFailure()) return;
    if (!plan_dense_blocks(context(), five_hubs(9).incoming(), tuning)) {
      GTEST_SKIP() << "only Hopper multiplies dense blocks";
    }
  }

  static constexpr Tuning tuning{.chunk_length = 24, .blocks = Blocks::always};
};

TEST_P(DenseSums, MatchTheReferenceInEveryTypeAndWidth) {
  for (int turn = 0; const Index width : {1, 7, 16, 17, 64, 100, 130, 301}) {
    const Direction direction = turn++ % 2 == 0 ? Direction::as_given : Direction::undirected;
    const Graph graph = random_graph(
        {.nodes = 200 + 57 * Index{turn}, .edges = 30'000, .direction = direction}, turn);
    for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::gcn}) {
      const GraphShard shard(context(), graph);
      EXPECT_LT(Aggregator(shard, reduce, {tuning}).plan().indices().size(),
                graph.edges() / 10 * 9);
      for (const DType dtype : float_types) {
        expect_aggregation(shard, {reduce, tuning, width, dtype});
      }
      const Tensor input = random_matrix(graph.nodes(), width, 1);
      EXPECT_TRUE(same_bits(
          aggregate_both_ways(shard, {reduce, tuning}, upload_strided(input), upload(input)).output,
          aggregate_both_ways(shard, {reduce, tuning}, upload(input), upload(input)).output));
    }
  }
}

TEST_P(DenseSums, TakeTheSelfLoopsThatGcnAdds) {
  const Graph graph = generate_graph({"tight", 900, 60'000, 300, 0.9, 1, 2}, 1);
  expect_aggregation({context(), graph}, {Reduce::gcn, tuning, 40});
}

TEST_P(DenseSums, OfManyPositiveValuesKeepTheAccuracyOfFloat32) {
  const Graph graph = five_hubs(17'000);
  const BlockedSpmm plan(context(), as_one_community(graph), tuning);
  for (const Index width : {8, 64}) {
    const Tensor input = random_matrix(graph.nodes(), width, 2);
    for (float& value : input.span<float>()) value = std::abs(value);
    const Tensor expected = blank(graph.nodes(), width);
    reference::run(graph, Reduce::sum, reference::Aggregate{input.view(), expected.view()});
    const std::array here{upload(input), poisoned(graph.nodes(), width)};
    plan.run({.input = here[0].view(), .output = here[1].view()},
             context().allocate(plan.workspace_bytes({width})));
    EXPECT_TRUE(close(download(here[1]), expected, 3e-6));
  }
}

TEST_P(DenseSums, CarryWhatIsNotFiniteAlongTheEdgesOnly) {
  const Graph graph = random_graph({.nodes = 300, .edges = 9000}, 3);
  const Tensor input = random_matrix(300, 20, 4);
  const std::array odd{INFINITY, -INFINITY, NAN, std::numeric_limits<float>::max() / 1.5F};
  for (Index column = 0; column < 20; ++column) {
    input.matrix().row(column)[column] = odd.at(column % 4);
  }
  const auto sums = [&](const Tuning& with) {
    return values_of(
        aggregate_both_ways({context(), graph}, {.tuning = with}, upload(input), upload(input))
            .output);
  };
  const std::vector<float> actual = sums(tuning);
  const std::vector<float> expected = sums({});
  EXPECT_GT(std::ranges::count_if(expected, [](float sum) { return std::isnan(sum); }), 10);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(expected[i])) {
      ASSERT_TRUE(std::isnan(actual[i])) << i;
    } else if (actual[i] != expected[i]) {
      ASSERT_NEAR(actual[i] / (1 + std::abs(expected[i])),
                  expected[i] / (1 + std::abs(expected[i])), 1e-4)
          << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, DenseSums, testing::Values(Target::cuda), target_name);

}  // namespace
}  // namespace vicinal::test
