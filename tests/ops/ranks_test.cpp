// Aggregation over several ranks gives what the reference gives on the whole graph.
#include "tests/support/ranks.hpp"

#include <array>
#include <set>

#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/ops/aggregate/cost_model.hpp"
#include "vicinal/ops/aggregate/streamed.hpp"
#include "vicinal/ops/aggregate/tuner.hpp"

namespace vicinal::test {
namespace {

constexpr std::array strategies{Strategy::direct, Strategy::pipelined, Strategy::bulk};

void expect_reference(const GraphShare& share, const Graph& graph,
                      const AggregateOptions& options) {
  SCOPED_TRACE(testing::Message() << name_of(options.tuning.strategy) << ", reduction "
                                  << static_cast<int>(options.reduce) << ", width " << options.width
                                  << ", " << share.communicator().size() << " ranks");
  Context& context = share.context();
  const Index width = options.width;
  const Tensor input = random_matrix(graph.nodes(), width, 1);
  const Tensor gradient = random_matrix(graph.nodes(), width, 2);
  const Tensor bias = random_matrix(1, width, 3);

  const AggregatePlan plan(share, options);
  const auto poisoned = [&](Index bytes) {
    Storage storage = context.allocate(bytes);
    context.fill(storage, std::byte{0xff});
    return storage;
  };
  const Layout layout = Layout::padded(DType::float32, {share.nodes(), width});
  const std::array here{context.to_device(share.take(input)),
                        context.to_device(share.take(gradient)), context.to_device(bias),
                        Tensor(poisoned(layout.bytes()), layout),
                        Tensor(poisoned(layout.bytes()), layout)};
  const Storage workspace =
      poisoned(std::max(plan.forward_workspace_bytes(width), plan.backward_workspace_bytes(width)));
  plan.forward({here[0].matrix(), here[3].matrix()}, workspace);
  plan.backward({here[1].matrix(),
                 here[4].matrix(),
                 here[0].matrix(),
                 here[3].matrix(),
                 {.bias = here[2].matrix()}},
                workspace);
  const Tensor output = share.collect(context.download(here[3]));
  const Tensor input_gradient = share.collect(context.download(here[4]));
  if (share.communicator().rank() != 0) return;

  const Tensor expected = blank(graph.nodes(), width);
  reference::run(graph, options.reduce, Aggregate{input.matrix(), expected.matrix()});
  EXPECT_TRUE(close(output, expected));
  reference::run(
      graph, options.reduce,
      AggregateGradient{
          gradient.matrix(), expected.matrix(), input.matrix(), {}, {.bias = bias.matrix()}});
  EXPECT_TRUE(close(input_gradient, expected));
}

using Spread = OnRanks;

TEST_P(Spread, EveryStrategyAndReductionOnADirectedGraph) {
  const Graph graph = random_graph({.nodes = 90, .edges = 1200, .weighted = true}, 1);
  for (const int ranks : {1, 2, 3, 8}) {
    on_shares(graph, ranks, [&](const GraphShare& share) {
      for (const Strategy strategy : strategies) {
        for (const Reduce reduce : reductions) {
          expect_reference(share, graph,
                           {.reduce = reduce,
                            .tuning = {.chunk_length = 24, .strategy = strategy, .pieces = 3},
                            .width = 41});
        }
      }
    });
  }
}

TEST_P(Spread, RandomGraphsAndTunings) {
  for (int seed = 0; seed < 45; ++seed) {
    const RandomKey key(seed);
    const Graph graph = random_graph(
        {.nodes = 1 + key[0].below(150),
         .edges = key[1].below(2500),
         .weighted = key[2].below(2) == 0,
         .direction = key[3].below(2) == 0 ? Direction::undirected : Direction::as_given},
        seed);
    const Tuning tuning{
        .order = key[4].below(2) == 0 ? VisitOrder::community : VisitOrder::as_given,
        .chunk_length = 1 + key[5].below(200),
        .block_threads = 32 << key[6].below(5),
        .strategy = seed % 2 == 0 ? Strategy::direct : Strategy::pipelined,
        .pieces = 1 + static_cast<int>(key[7].below(9)),
        .distance = static_cast<int>(key[8].below(20)) - 1,
        .granularity = static_cast<Granularity>(seed % 3)};
    on_shares(graph, 2 + static_cast<int>(key[9].below(3)), [&](const GraphShare& share) {
      expect_reference(share, graph,
                       {.reduce = reductions.at(seed % 5),
                        .tuning = tuning,
                        .width = 1 + key[10].below(seed % 4 == 0 ? 300 : 40)});
    });
  }
}

TEST_P(Spread, MoreRanksThanNodes) {
  for (const Graph& graph : {graph_of(3, {0, 1, 1}, {1, 2, 1}), graph_of(1, {}, {})}) {
    on_shares(graph, 8, [&](const GraphShare& share) {
      for (const Strategy strategy : strategies) {
        for (const Reduce reduce : reductions) {
          expect_reference(share, graph,
                           {.reduce = reduce, .tuning = {.strategy = strategy}, .width = 5});
        }
      }
    });
  }
}

TEST_P(Spread, OnlyTheDirectStrategyMovesARowTwice) {
  const Graph graph = random_graph({.nodes = 60, .edges = 2000}, 2);
  on_shares(graph, 3, [&](const GraphShare& share) {
    const std::vector<NodeId> own = values_of<NodeId>(share.ids());
    const CsrView in = view_of(graph.incoming());
    std::multiset<NodeId> remote;
    for (const NodeId node : own) {
      remote.insert(in.indices + in.offsets[node], in.indices + in.offsets[node + 1]);
    }
    for (const NodeId node : own) remote.erase(node);
    const auto moved = [&](Strategy strategy) {
      return AggregatePlan(share, {.tuning = {.strategy = strategy}}).rows_moved();
    };
    EXPECT_EQ(moved(Strategy::direct), std::ssize(remote));
    EXPECT_EQ(moved(Strategy::pipelined), std::ssize(std::set(remote.begin(), remote.end())));
    EXPECT_EQ(moved(Strategy::bulk), moved(Strategy::pipelined));
  });
}

TEST_P(Spread, FeaturesThatDoNotFitPassThroughInSlices) {
  const Graph graph = random_graph({.nodes = 400, .edges = 3000}, 3);
  const Tensor input = random_matrix(400, 70, 1);
  const Tensor expected = blank(400, 70);
  reference::run(graph, Reduce::mean, Aggregate{input.matrix(), expected.matrix()});
  for (const int ranks : {1, 3}) {
    on_shares(graph, ranks, [&](const GraphShare& share) {
      const AggregatePlan plan(
          share, {.reduce = Reduce::mean, .tuning = {.strategy = Strategy::pipelined}});
      const HostAggregate result =
          aggregate_from_host(plan, share.take(input), scratch_bytes(share.nodes(), 70));
      EXPECT_LT(result.slice_columns, 35);
      const Tensor output = share.collect(result.output);
      if (output) {
        EXPECT_TRUE(close(output, expected));
      }
    });
  }
}

TEST_P(Spread, TheTunerKeepsWhatWasAskedForAndAllRanksAgree) {
  const Graph graph = random_graph({.nodes = 100, .edges = 1000}, 4);
  on_shares(graph, 2, [&](const GraphShare& share) {
    const Tuning tuning = tune(share, {.tuning = {.chunk_length = 50}, .width = 8}).tuning;
    EXPECT_EQ(tuning.chunk_length, 50);
    EXPECT_NE(tuning.strategy, Strategy::automatic);
    EXPECT_EQ(share.communicator().broadcast(tuning.strategy), tuning.strategy);
    expect_reference(share, graph, {.tuning = tuning, .width = 8});
  });
}

VICINAL_ON_CPU_AND_GPU(Spread);

TEST(CostModel, ASlowLinkIsPipelinedUnlessTheHaloCannotFit) {
  ExchangeProblem problem{
      .size = {.nodes = 60'000, .edges = 24'000'000, .cut_edges = 4'000'000, .halo_rows = 170'000},
      .width = 128,
      .on_gpu = true,
      .link = Link::host,
      .one_sided = true,
      .memory_bytes = Index{80} << 30};
  EXPECT_EQ(choose_exchange(problem, {}).strategy, Strategy::pipelined);
  EXPECT_GT(choose_exchange(problem, {}).pieces, 1);
  problem.memory_bytes = Index{100} << 20;
  EXPECT_EQ(choose_exchange(problem, {}).strategy, Strategy::direct);
  problem.one_sided = false;
  EXPECT_NE(choose_exchange(problem, {}).strategy, Strategy::direct);
}

}  // namespace
}  // namespace vicinal::test
