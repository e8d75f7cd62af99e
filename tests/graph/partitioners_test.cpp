#include "vicinal/graph/partitioners.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/files.hpp"
#include "tests/support/samples.hpp"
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

using Partitioners = OnDevice;

TEST_P(Partitioners, CommunitiesCutFewEdgesAndStayBalanced) {
  const Graph graph = generate_graph(scaled(*find_shape("products"), 0.01), 0);
  const Tensor ordering = community_ordering(context(), graph);
  for (const int ranks : {2, 3, 8}) {
    const Partition partition = cut_evenly(graph, ordering, ranks);
    EXPECT_LT(fraction_cut(graph, partition),
              0.45 * fraction_cut(graph, cut_evenly(graph, {}, ranks)))
        << ranks;
    for (int rank = 0; rank < ranks; ++rank) {
      const ShardSize size = size_of_shard(graph, partition, rank);
      EXPECT_LT(size.nodes * ranks, graph.nodes() * 11 / 10);
      EXPECT_LT(size.edges * ranks, graph.edges() * 11 / 10);
    }
  }
}

TEST_P(Partitioners, AMeshIsCutAlongFewEdgesWhateverItsIds) {
  for (const Index scramble : {1, 7919}) {
    const Graph mesh = grid(128, scramble);
    EXPECT_LT(fraction_cut(mesh, cut_evenly(mesh, community_ordering(context(), mesh), 4)), 0.05)
        << scramble;
  }
}

TEST_P(Partitioners, EveryDeviceFindsTheSameLine) {
  const Graph graph = generate_graph(scaled(*find_shape("arxiv"), 0.05), 0);
  Context host(Device::cpu());
  EXPECT_EQ(values_of<NodeId>(community_ordering(context(), graph)),
            values_of<NodeId>(community_ordering(host, graph)));
}

VICINAL_ON_CPU_AND_GPU(Partitioners);

TEST(Ranges, AHubWeighsAsMuchAsManyNodes) {
  const Graph star = graph_of(10, {1, 2, 3, 4, 5, 6, 7, 8, 9, 9}, std::vector<NodeId>(10, 0));
  EXPECT_EQ(values_of<NodeId>(cut_evenly(star, {}, 2).items_of(0)), std::vector<NodeId>{0});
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
