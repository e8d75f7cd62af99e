// Topologies of a list of edges, which may be bipartite. tests/python checks their gradients.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/traced_runner.hpp"
#include "vicinal/kernels/topology/fingerprint.hpp"
#include "vicinal/kernels/topology/framework.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal::test {
namespace {

struct Sizes {
  Index sources;
  Index targets;
  Index edges;
};

constexpr std::array<Sizes, 7> all_sizes{{{0, 0, 0},
                                          {0, 5, 0},
                                          {5, 0, 0},
                                          {1, 1, 3},
                                          {300, 7, 9000},
                                          {6, 254, 500},
                                          {50, 50, EdgeList::least_large}}};

/// An entry's row, column and number.
using Entry = std::tuple<Index, Index, Index>;

class Listed : public OnDevice {
 protected:
  static std::vector<Index> ids(Index count, Index edges, std::uint64_t seed) {
    std::vector<Index> drawn(edges);
    for (Index e = 0; e < edges; ++e) drawn[e] = RandomKey(seed)[e].below(count);
    return drawn;
  }

  std::vector<SortedEdges> sort(const std::vector<Index>& sources,
                                const std::vector<Index>& targets, Sizes sizes,
                                bool renews_loops = false) {
    return sort_edges(context(), {upload(Tensor::of(sources)), upload(Tensor::of(targets)),
                                  sizes.sources, sizes.targets, renews_loops});
  }

  std::shared_ptr<const Topology> topology_of(const std::vector<Index>& sources,
                                              const std::vector<Index>& targets, Sizes sizes) {
    return std::make_shared<const Topology>(
        context(), EdgeList{upload(Tensor::of(sources)), upload(Tensor::of(targets)), sizes.sources,
                            sizes.targets});
  }

  std::vector<Entry> entries_of(const SortedEdges& edges) {
    const auto rows = values_of<NodeId>(
        entry_rows({edges.matrix.rows, 0, download(edges.offsets), edges.matrix.indices}));
    const auto columns = values_of<NodeId>(download(edges.matrix.indices));
    const auto numbers = values_of<Index>(download(edges.numbers));
    std::vector<Entry> entries(rows.size());
    for (std::size_t e = 0; e < rows.size(); ++e) entries[e] = {rows[e], columns[e], numbers[e]};
    return entries;
  }
};
VICINAL_ON_CPU_AND_GPU(Listed);

std::vector<Entry> entries_by_target(const auto& sources, const auto& targets, Sizes sizes,
                                     bool renews_loops) {
  std::vector<Entry> entries;
  for (Index e = 0; e < sizes.edges; ++e) {
    if (!renews_loops || sources[e] != targets[e]) entries.emplace_back(targets[e], sources[e], e);
  }
  for (Index node = 0; renews_loops && node < std::min(sizes.sources, sizes.targets); ++node) {
    entries.emplace_back(node, node, sizes.edges + node);
  }
  return entries;
}

TEST_P(Listed, EdgesAreSortedByOneEndAndInALargeListByTheOther) {
  for (const Sizes sizes : all_sizes) {
    for (const bool renews_loops : {false, true}) {
      const auto sources = ids(sizes.sources, sizes.edges, 1);
      const auto targets = ids(sizes.targets, sizes.edges, 2);
      std::vector<Entry> wanted = entries_by_target(sources, targets, sizes, renews_loops);
      std::vector<SortedEdges> sides = sort(sources, targets, sizes, renews_loops);
      const bool is_large = sizes.edges >= EdgeList::least_large;
      ASSERT_EQ(sides.size(), is_large ? 1 : 2);
      if (is_large) sides.push_back(transpose(context(), sides[0]));
      for (const SortedEdges& side : sides) {
        std::ranges::sort(wanted, {}, [&](Entry entry) {
          return Entry(std::get<0>(entry), is_large ? std::get<1>(entry) : 0, std::get<2>(entry));
        });
        EXPECT_TRUE(entries_of(side) == wanted);
        for (auto& [row, column, number] : wanted) std::swap(row, column);
      }
    }
  }
}

TEST_P(Listed, EachSideNumbersItsRepeatsAndKeepsNothingIfThereAreNone) {
  for (const Sizes sizes : all_sizes) {
    const auto sources = ids(sizes.sources, sizes.edges, 1);
    const auto targets = ids(sizes.targets, sizes.edges, 2);
    const auto quick = topology_of(sources, targets, sizes);
    for (const auto& [topology, end] :
         {std::pair{quick, End::target}, {quick->tuned(), End::target}, {quick, End::source}}) {
      const Adjacency& plan = topology->by(end);
      std::map<std::pair<Index, Index>, NodeId> seen;
      std::vector<NodeId> wanted;
      for (const auto& [row, column, number] : entries_of(topology->sorted(end))) {
        wanted.push_back(seen[{row, column}]++);
      }
      ASSERT_EQ(static_cast<bool>(plan.repeats()), sizes.edges > 0);
      if (sizes.edges == 0) continue;
      EXPECT_TRUE(values_of<NodeId>(download(plan.repeats())) == wanted);
    }
  }
  for (const Index count : {Index{100}, EdgeList::least_large}) {
    std::vector<Index> sources(count);
    std::iota(sources.rbegin(), sources.rend(), 0);
    const Sizes sizes{count, 3, count};
    EXPECT_FALSE(topology_of(sources, ids(3, count, 1), sizes)->by(End::target).repeats());
  }
}

TEST_P(Listed, AStrayEndIsNamed) {
  EXPECT_TRUE(refuses<RangeError>([&] { sort({0, 3}, {0, 0}, {3, 9}); }, "source of edge 1 is 3"));
  EXPECT_TRUE(refuses<RangeError>([&] { sort({0}, {-1}, {3, 9}); }, "target of edge 0 is -1"));
  EXPECT_TRUE(refuses([&] { sort({0}, {0, 0}, {3, 9}); }, "two like"));
}

TEST_P(Listed, SumsAndDotsFollowTheListWhetherTunedOrNot) {
  for (const Sizes sizes : all_sizes) {
    const auto sources = ids(sizes.sources, sizes.edges, 1);
    const auto targets = ids(sizes.targets, sizes.edges, 2);
    const Tensor x = random_matrix(sizes.sources, 5, 3);
    const Tensor y = random_matrix(sizes.targets, 5, 4);
    const Tensor weights = random_matrix(1, sizes.edges, 5);
    const Tensor sums = blank(sizes.targets, 5);
    const Tensor dots = blank(1, sizes.edges);
    std::ranges::fill(sums.span<float>(), 0.0F);
    std::ranges::fill(dots.span<float>(), 0.0F);
    for (Index e = 0; e < sizes.edges; ++e) {
      for (Index c = 0; c < 5; ++c) {
        const float value = x.matrix().row(sources[e])[c];
        sums.matrix().row(targets[e])[c] += weights.data<float>()[e] * value;
        dots.data<float>()[e] += value * y.matrix().row(targets[e])[c];
      }
    }

    const auto quick = topology_of(sources, targets, sizes);
    const Tensor input = upload(x);
    const Tensor others = upload(y);
    const Tensor given = upload(weights);
    for (const auto& topology : {quick, quick->tuned()}) {
      const Tensor ordered = poisoned(1, sizes.edges);
      const Tensor output = poisoned(sizes.targets, 5);
      to_entries(*topology, End::target, given, ordered.data<float>());
      run(*topology, End::target,
          {.weights = ordered.data<float>(), .input = input.view(), .output = output.view()});
      EXPECT_TRUE(close(download(output), sums));
      const Tensor found = poisoned(sizes.edges, 1);
      const TracedRunner dot(context(), R"({"name": "dot", "is_distributed": false, "outputs": [5],
          "ops": [["input", "sources", "column", 5, "float32", false], ["at_source", 0],
                  ["input", "targets", "column", 5, "float32", false], ["at_target", 2],
                  ["mul", 1, 3], ["sum_channels", 4, 1]]})");
      dot.forward({topology, {input, others}, {found}});
      EXPECT_TRUE(close(download(found).reshape(dots.shape()), dots));
    }
  }
}

TEST_P(Listed, OneProgramTakesATopologyForEachRelationAndAnyRowCounts) {
  ir::Function function;
  const ir::Rows papers = function.rows("papers");
  const ir::Rows authors = function.rows("authors");
  const std::array relations{function.graph(papers, papers), function.graph(authors, papers)};
  const std::array inputs{function.input(ir::Type::matrix(papers, 3)),
                          function.input(ir::Type::matrix(authors, 3))};
  const auto sum_over = [&](std::size_t r) {
    return segment_sum(relations[r], relu(at_source(relations[r], inputs[r]) -
                                          at_target(relations[r], inputs[0])));
  };
  const ir::Program program({sum_over(0) + sum_over(1)});

  for (const std::array<Index, 2> counts : {std::array<Index, 2>{20, 7}, {5, 90}}) {
    Bindings bindings(context());
    const std::array rows{random_matrix(counts[0], 3, 1), random_matrix(counts[1], 3, 2)};
    const Tensor wanted = blank(counts[0], 3);
    std::ranges::fill(wanted.span<float>(), 0.0F);
    for (std::size_t r = 0; r < relations.size(); ++r) {
      const Sizes sizes{counts[r], counts[0], 11 * counts[r]};
      const std::vector<Index> sources = ids(sizes.sources, sizes.edges, 3);
      const std::vector<Index> targets = ids(sizes.targets, sizes.edges, 4);
      bindings.bind(relations[r], topology_of(sources, targets, sizes));
      bindings.bind(inputs[r], upload(rows[r]));
      for (Index i = 0; i < 3 * sizes.edges; ++i) {
        const float difference = rows[r].matrix().row(sources[i / 3])[i % 3] -
                                 rows[0].matrix().row(targets[i / 3])[i % 3];
        wanted.matrix().row(targets[i / 3])[i % 3] += std::max(difference, 0.0F);
      }
    }
    const Executable bound(program, bindings);
    bound.run();
    EXPECT_TRUE(close(download(bound.result(0)), wanted));
  }
}

TEST_P(Listed, AFingerprintSeesOrderAndIsTheSameOnEveryDevice) {
  std::vector<Index> values = ids(1000, 400'000, 1);
  Context cpu(Device::cpu());
  const std::uint64_t first = fingerprint(context(), upload(Tensor::of(values)));
  EXPECT_EQ(first, fingerprint(cpu, Tensor::of(values)));
  std::swap(values[0], values.back());
  EXPECT_NE(first, fingerprint(context(), upload(Tensor::of(values))));
}

TEST_P(Listed, AFingerprintSeesEveryByteAtAnyAlignmentAndLength) {
  Context cpu(Device::cpu());
  Fingerprinter beside;
  std::vector<std::int8_t> bytes(100'000);
  std::set<std::uint64_t> seen;
  for (const Index first : {0, 3, 4, 8}) {
    for (const Index count : {1 + first, 32'768 + first, 70'001 + first}) {
      for (const Index changed : {first, first + count / 2, first + count - 1}) {
        ++bytes[changed];
        const Tensor here = upload(Tensor::of(bytes)).slice(0, first, count);
        const PendingFingerprint pending = beside.start(context(), here);
        const std::uint64_t wanted = fingerprint(cpu, Tensor::of(bytes).slice(0, first, count));
        EXPECT_EQ(fingerprint(context(), here), wanted);
        EXPECT_EQ(pending(), wanted);
        EXPECT_TRUE(seen.insert(wanted).second);
      }
    }
  }
}

TEST_P(Listed, AFingerprintSeesZerosAtTheEndAndTheSizeOfAnElement) {
  const auto of = [&](const auto& values) {
    return fingerprint(context(), upload(Tensor::of(values)));
  };
  EXPECT_NE(of(std::vector<NodeId>{7}), of(std::vector<NodeId>{7, 0}));
  EXPECT_NE(of(std::vector<NodeId>{7, 0}), of(std::vector<Index>{7}));
}

}  // namespace
}  // namespace vicinal::test
