#include "vicinal/graph/generate.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "vicinal/graph/communities.hpp"

namespace vicinal::test {
namespace {

TEST(Generate, EveryShapeIsSymmetricAtAnyScale) {
  for (const GraphShape& shape : graph_shapes) {
    for (const double scale : {1e-9, 2e-5, 1e-3}) {
      const GraphShape small = scaled(shape, scale);
      const Dataset data = generate_dataset(small, 0);
      EXPECT_EQ(data.graph.nodes(), small.nodes) << shape.name;
      EXPECT_LE(data.graph.edges(), small.edges_drawn) << shape.name;
      EXPECT_TRUE(data.graph.symmetric()) << shape.name;
      EXPECT_EQ(features_of(data).columns(), shape.features) << shape.name;
    }
  }
}

TEST(Generate, TheSeedDecidesTheGraphAndTheThreadsDoNot) {
  const auto edges = [](int seed, int threads) {
    const int before = thread_count();
    set_thread_count(threads);
    const Graph graph = generate_graph(scaled(*find_shape("arxiv"), 0.1), seed);
    set_thread_count(before);
    return values_of<NodeId>(graph.incoming().indices);
  };
  EXPECT_EQ(edges(1, 1), edges(1, 3));
  EXPECT_NE(edges(1, 1), edges(2, 1));
}

TEST(Generate, AMeshJoinsEachCellToThe26AroundIt) {
  const Graph mesh = generate_graph(scaled(*find_shape("mesh"), 1.0 / 512), 0);
  ASSERT_EQ(mesh.nodes(), 16 * 16 * 16);
  const CsrView rows = view_of(mesh.incoming());
  const auto around = [&](Index node) {
    return std::span(rows.indices + rows.offsets[node], rows.length(node));
  };
  for (Index node = 0; node < mesh.nodes(); node += 37) {
    EXPECT_EQ(rows.length(node), 26);
    std::set<NodeId> two_away;
    for (const NodeId next : around(node)) {
      two_away.insert(around(next).begin(), around(next).end());
    }
    EXPECT_EQ(two_away.size(), 5 * 5 * 5);
  }
}

TEST(Generate, AUniformGraphHasNoHubs) {
  const Graph graph = generate_graph(scaled(*find_shape("uniform"), 0.002), 0);
  EXPECT_GT(graph.edges(), 31 * graph.nodes());
  EXPECT_LT(statistics(graph).max_in_degree, 64);
}

Graph small_graph(const char* shape) {
  return generate_graph(scaled(*find_shape(shape), 1.0 / 128), 0);
}

/// Of some nodes' pairs of neighbours, the fraction that are joined.
double clustering(const Graph& graph) {
  const CsrView rows = view_of(graph.incoming());
  const auto around = [&](Index node) {
    return std::span(rows.indices + rows.offsets[node], rows.length(node));
  };
  double pairs = 0;
  double joined = 0;
  for (Index node = 0; node < graph.nodes(); node += 50) {
    for (Index i = 1; i < std::min<Index>(rows.length(node), 20); ++i, ++pairs) {
      joined += std::ranges::binary_search(around(around(node)[0]), around(node)[i]) ? 1 : 0;
    }
  }
  return joined / pairs;
}

TEST(Generate, NearestNeighborsAreAtLeastSixteenAndKnowEachOther) {
  const Graph graph = small_graph("knn");
  for (Index node = 0; node < graph.nodes(); ++node) {
    ASSERT_GE(view_of(graph.incoming()).length(node), 16);
  }
  EXPECT_LT(statistics(graph).max_in_degree, 40);
  // Two points in a ball are within its radius of each other with probability 15/32.
  EXPECT_NEAR(clustering(graph), 0.5, 0.08);
}

TEST(Generate, PreferentialAttachmentGivesTheDegreesOfItsLaw) {
  const Graph graph = small_graph("preferential");
  Index hubs = 0;
  for (Index node = 0; node < graph.nodes(); ++node) {
    hubs += view_of(graph.incoming()).length(node) >= 64 ? 1 : 0;
  }
  // The fraction with k edges or more is m (m + 1) / k (k + 1).
  EXPECT_NEAR(static_cast<double>(hubs) / static_cast<double>(graph.nodes()), 16.0 * 17 / 64 / 65,
              0.01);
}

TEST(Generate, LfrHasHubsAndCommunitiesAndABipartiteGraphNoTriangles) {
  const Graph lfr = small_graph("lfr");
  EXPECT_GT(statistics(lfr).max_in_degree, 300);
  EXPECT_GT(clustering(lfr), 4 * clustering(small_graph("uniform")));
  EXPECT_EQ(clustering(small_graph("bipartite")), 0);
}

TEST(Generate, OnlyTheLabelledShareOfNodesHasClasses) {
  GraphShape shape = scaled(*find_shape("papers"), 2e-4);
  shape.classes = 2;
  const Dataset data = generate_dataset(shape, 0);
  const auto labelled = std::ranges::count_if(data.labels.span<const std::int32_t>(),
                                              [](std::int32_t label) { return label >= 0; });
  EXPECT_NEAR(static_cast<double>(labelled) / static_cast<double>(shape.nodes), 0.014, 0.003);
}

using Communities = OnDevice;

TEST_P(Communities, TheirOrderBringsNeighboursClose) {
  const Csr matrix = generate_graph(scaled(*find_shape("products"), 0.01), 0).incoming();
  std::vector<NodeId> order = order_by_community(find_communities(context(), matrix));
  EXPECT_LT(locality(matrix, {}, 1000), 0.15);
  EXPECT_GT(locality(matrix, order, 1000), 0.7);

  std::ranges::sort(order);
  std::vector<NodeId> every_row(matrix.rows);
  std::iota(every_row.begin(), every_row.end(), 0);
  EXPECT_EQ(order, every_row);
}

VICINAL_ON_CPU_AND_GPU(Communities);

}  // namespace
}  // namespace vicinal::test
