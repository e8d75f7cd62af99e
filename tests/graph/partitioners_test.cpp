#include "vicinal/graph/partitioners.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/files.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/comm/job.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/shard.hpp"

namespace vicinal::test {
namespace {

double fraction_cut(const Graph& graph, const Partition& partition) {
  Index cut = 0;
  for (int rank = 0; rank < partition.ranks(); ++rank) {
    cut += size_of_shard(graph, partition, rank).cut_edges;
  }
  return static_cast<double>(cut) / static_cast<double>(graph.edges());
}

/// A square grid whose ids are multiplied by `scramble`, modulo their number.
Graph grid(NodeId side, Index scramble) {
  std::vector<NodeId> sources;
  std::vector<NodeId> targets;
  const Index nodes = Index{side} * side;
  for (Index node = 0; node < nodes; ++node) {
    for (const Index next : {node % side == side - 1 ? nodes : node + 1, node + side}) {
      if (next >= nodes) continue;
      sources.push_back(static_cast<NodeId>(node * scramble % nodes));
      targets.push_back(static_cast<NodeId>(next * scramble % nodes));
    }
  }
  return graph_of(nodes, sources, targets, {}, Direction::undirected);
}

TEST(Partitioner, CutsFewEdgesAndKeepsTheBalance) {
  const Graph graph = generate_graph(scaled(*find_shape("products"), 0.01), 0);
  for (const int ranks : {2, 3, 8}) {
    const Partition partition = cut_little(graph, ranks);
    EXPECT_LT(fraction_cut(graph, partition), 0.45 * fraction_cut(graph, cut_evenly(graph, ranks)))
        << ranks;
    for (int rank = 0; rank < ranks; ++rank) {
      const ShardSize size = size_of_shard(graph, partition, rank);
      EXPECT_LT((size.edges + size.nodes * (graph.edges() / graph.nodes())) * ranks,
                graph.edges() * 2 * 103 / 100);
    }
  }
}

// Squares are the best that can be done.
TEST(Partitioner, CutsAGridNearlyIntoSquaresWhateverItsIds) {
  for (const Index scramble : {1, 7919}) {
    const Graph mesh = grid(128, scramble);
    for (const int across : {2, 4}) {
      EXPECT_LT(fraction_cut(mesh, cut_little(mesh, across * across)), 1.35 * (across - 1) / 127)
          << scramble;
    }
  }
}

TEST(Partitioner, FindsTheSameOnAnyRanksAndThreads) {
  for (int seed = 0; seed < 12; ++seed) {
    const RandomKey key(seed);
    const Index nodes = seed < 3 ? seed + 1 : 10 + key[0].below(6000);
    const Graph graph =
        random_graph({.nodes = nodes,
                      .edges = key[1].below(12 * nodes),
                      .direction = seed % 2 == 0 ? Direction::as_given : Direction::undirected},
                     seed);
    const int parts = 2 + static_cast<int>(key[2].below(12));
    const Partition alone = cut_little(graph, parts);
    Job({.ranks = 2 + seed % 3}).run([&](const SharedCommunicator& readers) {
      const Partition together = cut_little(*readers, graph, parts);
      EXPECT_EQ(together.starts(), alone.starts()) << seed;
      EXPECT_EQ(values_of<NodeId>(together.ordering()), values_of<NodeId>(alone.ordering()))
          << seed;
    });
  }
}

TEST(Partitioner, SpreadsLoneNodesAndTheLeavesOfAStar) {
  const std::vector<NodeId> leaves = all_up_to(5000);
  for (const Graph& graph :
       {graph_of(5000, {}, {}), graph_of(5000, std::vector<NodeId>(5000), leaves)}) {
    const Partition partition = cut_little(graph, 7);
    for (int rank = 0; rank < 7; ++rank) EXPECT_LE(partition.size(rank), 5000 * 103 / 700);
  }
  EXPECT_EQ(cut_little(Graph(), 3).items(), 0);
}

TEST(Ranges, AHubWeighsAsMuchAsManyNodes) {
  const Graph star = graph_of(10, {1, 2, 3, 4, 5, 6, 7, 8, 9, 9}, std::vector<NodeId>(10, 0));
  EXPECT_EQ(values_of<NodeId>(cut_evenly(star, 2).items_of(0)), std::vector<NodeId>{0});
}

using PartitionFiles = WithFiles;

TEST_F(PartitionFiles, EachLineIsOneNodesRank) {
  const Partition partition = read_partition(write("p", "1\n0\r\n1\n"), 3, 3);
  EXPECT_EQ(values_of<NodeId>(partition.items_of(1)), (std::vector<NodeId>{0, 2}));
  EXPECT_EQ(partition.size(2), 0);
  EXPECT_TRUE(
      refuses([&] { read_partition(write("p", "0\n2\n"), 2, 2); }, "line 2: the rank is 2"));
  EXPECT_TRUE(refuses([&] { read_partition(write("p", "0\n1\n"), 3, 2); }, "2 lines for 3 nodes"));
}

}  // namespace
}  // namespace vicinal::test
