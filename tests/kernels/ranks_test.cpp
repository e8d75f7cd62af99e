// Aggregation over several ranks gives what the reference gives on the whole graph.
#include "tests/support/ranks.hpp"

#include <array>
#include <set>

#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"
#include "tests/support/workbench.hpp"
#include "vicinal/gnn/aggregator.hpp"
#include "vicinal/kernels/spmm/cost_model.hpp"
#include "vicinal/kernels/topology/reference.hpp"
#include "vicinal/kernels/topology/tuner.hpp"

namespace vicinal::test {
namespace {

constexpr std::array strategies{Strategy::direct, Strategy::pipelined, Strategy::bulk,
                                Strategy::columns};

using Spread = OnRanks;

TEST_P(Spread, EveryStrategyAndReductionOnADirectedGraph) {
  const Graph graph = random_graph({.nodes = 90, .edges = 1200, .weighted = true}, 1);
  for (const int ranks : {1, 2, 3, 8}) {
    on_shards(graph, ranks, [&](const GraphShard& shard) {
      for (const Strategy strategy : strategies) {
        for (const Reduce reduce : reductions) {
          expect_aggregation(shard,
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
    on_shards(graph, 2 + static_cast<int>(key[9].below(3)), [&](const GraphShard& shard) {
      expect_aggregation(shard, {.reduce = reductions.at(seed % 5),
                                 .tuning = tuning,
                                 .width = 1 + key[10].below(seed % 4 == 0 ? 300 : 40)});
    });
  }
}

TEST_P(Spread, ColumnsInGroupsOfEverySize) {
  for (int seed = 0; seed < 24; ++seed) {
    const RandomKey key(seed);
    const Graph graph = random_graph({.nodes = 1 + key[0].below(150),
                                      .edges = key[1].below(2500),
                                      .weighted = key[2].below(2) == 0},
                                     seed);
    const Tuning tuning{.order = seed % 2 == 0 ? VisitOrder::community : VisitOrder::as_given,
                        .chunk_length = 1 + key[3].below(200),
                        .pieces = 1 + static_cast<int>(key[4].below(4)),
                        .slices = std::array{2, 3, 6}.at(seed % 3)};
    on_shards(graph, 6, [&](const GraphShard& shard) {
      expect_aggregation(
          shard, {reductions.at(seed % 5), tuning, seed % 4 == 0 ? 48 : 1 + key[5].below(200)});
    });
  }
}

TEST_P(Spread, AGraphWithNoGoodCutMovesFewerRowsInColumns) {
  on_shards(random_graph({.nodes = 800, .edges = 80'000}, 2), 8, [&](const GraphShard& shard) {
    const auto moved = [&](const Tuning& tuning) {
      return shard.communicator().sum(Aggregator(shard, Reduce::sum, {tuning}).plan().rows_moved());
    };
    EXPECT_GT(moved({.strategy = Strategy::pipelined}), 6 * 800);
    EXPECT_NEAR(moved({.slices = 8}), 2 * 700, 8);
    ExchangeProblem problem = describe_with_groups(shard.incoming(), 1 << 14);
    problem.link = Link::network;
    problem.bandwidth = 1e9;
    EXPECT_EQ(choose_exchange(problem, {}).slices, 8);
    problem.width = 8;
    EXPECT_NE(choose_exchange(problem, {}).strategy, Strategy::columns);
    EXPECT_THROW(choose_exchange(problem, {.slices = 3}), InputError);
  });
}

TEST_P(Spread, GcnCopiesTheGraphOnlyIfALoopIsRepeated) {
  for (Index turn = 0; turn < 6; ++turn) {
    const Index loops = turn / 2;
    std::vector<NodeId> sources(loops, 7);
    std::vector<NodeId> targets = sources;
    for (NodeId e = 0; e < 900; ++e) {
      sources.push_back(e % 70);
      targets.push_back((e % 70 + 1 + e * e % 68) % 70);
    }
    const std::vector weights(turn % 2 == 1 ? sources.size() : 0, 0.3F);
    on_shards(graph_of(71, sources, targets, weights), 3, [&](const GraphShard& shard) {
      EXPECT_EQ(!std::make_shared<const Topology>(shard)->with_self_loops()->before_loops(),
                loops > 1);
      for (const Strategy strategy : strategies) {
        expect_aggregation(shard, {Reduce::gcn, {.chunk_length = 9, .strategy = strategy}, 21});
      }
    });
  }
}

TEST_P(Spread, MoreRanksThanNodes) {
  for (const Graph& graph : {graph_of(3, {0, 1, 1}, {1, 2, 1}), graph_of(1, {}, {})}) {
    on_shards(graph, 8, [&](const GraphShard& shard) {
      for (const Strategy strategy : strategies) {
        for (const Reduce reduce : reductions) {
          expect_aggregation(shard,
                             {.reduce = reduce, .tuning = {.strategy = strategy}, .width = 5});
        }
      }
    });
  }
}

TEST_P(Spread, OnlyTheDirectStrategyMovesARowTwice) {
  const Graph graph = random_graph({.nodes = 60, .edges = 2000}, 2);
  on_shards(graph, 3, [&](const GraphShard& shard) {
    const std::vector<NodeId> own = values_of<NodeId>(shard.ids());
    const CsrView in = view_of(graph.incoming());
    std::multiset<NodeId> remote;
    for (const NodeId node : own) {
      remote.insert(in.indices + in.offsets[node], in.indices + in.offsets[node + 1]);
    }
    for (const NodeId node : own) remote.erase(node);
    const auto moved = [&](Strategy strategy) {
      return Aggregator(shard, Reduce::sum, {{.strategy = strategy}}).plan().rows_moved();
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
  reference::run(graph, Reduce::mean, reference::Aggregate{input.matrix(), expected.matrix()});
  for (const int ranks : {1, 3}) {
    on_shards(graph, ranks, [&](const GraphShard& shard) {
      Aggregator aggregator(shard, Reduce::mean, {{.strategy = Strategy::pipelined}});
      const auto result =
          aggregator.run_from_host(shard.take(input), scratch_bytes(shard.nodes(), 70));
      EXPECT_LT(result.slice_columns, 35);
      const Tensor output = shard.collect(result.output);
      if (output) {
        EXPECT_TRUE(close(output, expected));
      }
    });
  }
}

TEST_P(Spread, TheTunerKeepsWhatWasAskedForAndAllRanksAgree) {
  const Graph graph = random_graph({.nodes = 100, .edges = 1000}, 4);
  on_shards(graph, 2, [&](const GraphShard& shard) {
    const Tuning tuning = tune(shard, {.tuning = {.chunk_length = 50}, .width = 8}).tuning;
    EXPECT_EQ(tuning.chunk_length, 50);
    EXPECT_NE(tuning.strategy, Strategy::automatic);
    EXPECT_EQ(shard.communicator().broadcast(tuning.strategy), tuning.strategy);
    expect_aggregation(shard, {.tuning = tuning, .width = 8});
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
