#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/io/entry_pool.hpp"

namespace vicinal::test {
namespace {

TEST(Graph, RepeatsAndSelfLoopsStay) {
  const Graph graph = graph_of(3, {2, 0, 0, 1}, {1, 1, 1, 1});
  EXPECT_EQ(values_of<Index>(graph.incoming().offsets), (std::vector<Index>{0, 0, 4, 4}));
  EXPECT_EQ(values_of<NodeId>(graph.incoming().indices), (std::vector<NodeId>{0, 0, 1, 2}));
  EXPECT_EQ(statistics(graph).self_loops, 1);
}

TEST(Graph, UndirectedMirrorsEdgesAndKeepsTheHeaviestRepeat) {
  const Graph graph = graph_of(2, {0, 1, 1}, {1, 0, 1}, {2, 3, 5}, Direction::undirected);
  EXPECT_TRUE(same_bits(to_dense(graph.incoming()), matrix_of({{0, 3}, {3, 5}})));
  EXPECT_EQ(graph.edges(), 3);
}

TEST(Graph, OnlyASymmetricGraphSharesItsTranspose) {
  const auto shards = [](const Graph& graph) {
    return graph.outgoing().indices.data<NodeId>() == graph.incoming().indices.data<NodeId>();
  };
  EXPECT_TRUE(shards(graph_of(2, {0, 1}, {1, 0})));
  EXPECT_FALSE(shards(graph_of(2, {0, 1}, {1, 0}, {1, 2})));
  EXPECT_FALSE(shards(graph_of(2, {0, 0, 1}, {1, 1, 0})));
  EXPECT_FALSE(shards(graph_of(3, {0, 1, 2}, {1, 2, 0})));
}

TEST(Graph, TheTransposeSwapsRowsAndColumns) {
  for (int seed = 0; seed < 20; ++seed) {
    const Index nodes = 1 + 3 * seed;
    const Graph graph =
        random_graph({.nodes = nodes, .edges = Index{9} * seed, .weighted = true}, seed);
    const Tensor in = to_dense(graph.incoming());
    const Tensor swapped = blank(nodes, nodes);
    for (Index i = 0; i < in.size(); ++i) {
      swapped.matrix().row(i % nodes)[i / nodes] = in.data<float>()[i];
    }
    EXPECT_TRUE(close(to_dense(graph.outgoing()), swapped)) << seed;
  }
}

TEST(Graph, AnIdOutOfRangeIsRefused) {
  EXPECT_THROW(graph_of(2, {0}, {2}), InputError);
  EXPECT_THROW(graph_of(2, {-1}, {0}), InputError);
  EXPECT_THROW(graph_of(2, {0, 1}, {0}), InputError);
}

TEST(Csr, ManyEntriesComeOutAsAStableSortLeavesThem) {
  for (const auto& [rows, columns] : {std::pair{3, 1 << 30}, {5000, 7}, {300'000, 300'000}}) {
    std::vector<std::tuple<NodeId, NodeId, float>> entries;
    EntryBuffer buffer = EntryPool().buffer(200'000, true);
    for (int e = 0; e < 200'000; ++e) {
      const RandomKey key = RandomKey(rows)[e];
      const auto row = static_cast<NodeId>(key[0].below(1 + key[1].below(rows)));
      entries.emplace_back(row, static_cast<NodeId>(key[2].below(columns)), static_cast<float>(e));
      std::apply([&](auto... parts) { buffer.add(parts...); }, entries.back());
    }
    std::ranges::sort(entries);
    const EntryBlock given = buffer.block();
    const Csr matrix = make_csr(rows, columns, {given.rows, given.columns, given.values});
    const Tensor row_of = entry_rows(matrix);
    std::vector<std::tuple<NodeId, NodeId, float>> found;
    found.reserve(entries.size());
    for (Index e = 0; e < matrix.entries(); ++e) {
      found.emplace_back(row_of.data<NodeId>()[e], view_of(matrix).indices[e],
                         view_of(matrix).value(e));
    }
    EXPECT_TRUE(found == entries) << rows;
  }
}

}  // namespace
}  // namespace vicinal::test
