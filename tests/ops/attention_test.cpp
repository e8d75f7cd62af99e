// Attention and the ops on edges, on any ranks, against their float64 references.
#include <array>

#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/ops/attention/repeats.hpp"
#include "vicinal/program/gradients.hpp"
#include "vicinal/program/operations.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal::test {
namespace {

constexpr std::array scorings{Scoring::additive, Scoring::dot, Scoring::gatv2};

struct Case {
  Scoring scoring;
  Index heads;
  Index span;
  DType dtype = DType::float32;
  float dropout = 0;
  float size = 1;  ///< of the scalars
};

Tensor scaled(Tensor matrix, float factor) {
  for (float& value : matrix.span<float>()) value *= factor;
  return matrix;
}

using Tensors = std::array<Tensor, 5>;

template <class Rows, class Floats>
AttentionOperands<Rows, Floats> operands_of(const Tensors& at) {
  return {at[0].view(), at[1].view(), at[2].matrix(), at[3].matrix(), at[4].matrix()};
}

Tensors random_operands(Index nodes, const Case& test) {
  const Index width = test.heads * test.span;
  Tensors all{rounded(random_matrix(nodes, width, 1), test.dtype)};
  const float norm = 1 / std::sqrt(static_cast<float>(test.span));
  if (reads_queries(test.scoring)) {
    all[1] = rounded(scaled(random_matrix(nodes, width, 2), norm), test.dtype);
  }
  if (reads_scalars(test.scoring)) {
    all[2] = scaled(random_matrix(nodes, test.heads, 3), test.size);
    all[3] = random_matrix(nodes, test.heads, 4);
  } else {
    all[4] = scaled(random_matrix(1, width, 5), norm);
  }
  return all;
}

void expect_attention(const GraphShare& share, const Graph& graph, const Tuning& tuning,
                      const Case& test) {
  SCOPED_TRACE(testing::Message() << "scoring " << static_cast<int>(test.scoring) << ", "
                                  << test.heads << " heads of " << test.span << ", "
                                  << name_of(test.dtype));
  Context& context = share.context();
  const Tensors host = random_operands(graph.nodes(), test);
  const Tensor seed = rounded(random_matrix(graph.nodes(), host[0].columns(), 6), test.dtype);
  const Tensor step = Tensor::of(std::vector<Index>{3});
  const Tensor step_here = context.to_device(step);
  AttentionForm form{.scoring = test.scoring,
                     .heads = test.heads,
                     .dropout = {test.dropout, RandomKey(7), step_here.data<Index>()}};

  OpGraph ops(context);
  const auto place = [&](const Tensor& whole, DType dtype) {
    return ops.input(context.to_device(convert(share.take(whole), dtype)));
  };
  std::array<Value, 5> in;
  std::vector<Value> wanted;
  for (std::size_t i = 0; i < in.size(); ++i) {
    if (!host[i]) continue;
    in[i] = i == 4 ? ops.input(context.to_device(host[i]))
                   : place(host[i], i < 2 ? test.dtype : DType::float32);
    wanted.push_back(in[i]);
  }
  const Value output =
      attend(std::make_shared<AttentionPlan>(share, AttentionOptions{.tuning = tuning}), form,
             {in[0], in[1], in[2], in[3], in[4]});
  std::vector<Value> results = gradients(output, place(seed, test.dtype), wanted);
  if (host[4]) results.back() = all_reduce(share.shared_communicator(), {results.back()}).front();
  results.push_back(output);
  const Program program(ops, results);
  context.fill(program.arena(), std::byte{0xff});
  program.run();

  Tensors expected;
  for (std::size_t i = 0; i < host.size(); ++i) {
    if (host[i]) expected[i] = blank(host[i].rows(), host[i].columns());
  }
  const Tensor expected_output = blank(seed.rows(), seed.columns());
  const Tensor log_sums = blank(seed.rows(), test.heads);
  form.dropout.step = step.data<Index>();
  const Attention forward{form, operands_of<ConstAnyMatrix, ConstMatrix>(host),
                          expected_output.matrix(), log_sums.matrix()};
  reference::run(graph, forward);
  reference::run(
      graph, AttentionGradient{forward, seed.matrix(), operands_of<AnyMatrix, Matrix>(expected)});

  // A score's gradient is a difference of two terms as large as the seed's dot products.
  const double tolerance = 4 * test.size * tolerance_of(test.dtype);
  Index next = 0;
  for (std::size_t i = 0; i < host.size(); ++i) {
    if (!host[i]) continue;
    EXPECT_TRUE(close(context.download(program.result(next++)),
                      i == 4 ? expected[i] : share.take(expected[i]), tolerance,
                      std::sqrt(static_cast<float>(test.span))))
        << "input " << i;
  }
  EXPECT_TRUE(
      close(context.download(program.result(next)), share.take(expected_output), tolerance));
}

using Attending = OnRanks;

TEST_P(Attending, EveryShapeOfHeadMatchesTheReference) {
  const Graph graph = random_graph({.nodes = 40, .edges = 300}, 1);
  for (const Scoring scoring : scorings) {
    for (const auto& [heads, span] :
         {std::pair{1, 1}, {8, 8}, {1, 41}, {3, 5}, {5, 12}, {2, 64}, {1, 300}, {2, 259}}) {
      expect_attention({context(), graph}, graph, {.chunk_length = 19}, {scoring, heads, span});
    }
  }
}

TEST_P(Attending, RandomCasesOnAnyRanks) {
  for (int seed = 0; seed < 27; ++seed) {
    const RandomKey key(seed);
    const Graph graph =
        random_graph({.nodes = 1 + key[0].below(60),
                      .edges = key[1].below(600),
                      .direction = seed % 4 == 0 ? Direction::undirected : Direction::as_given},
                     seed);
    const Tuning tuning{.chunk_length = 1 + key[2].below(40),
                        .strategy = seed % 2 == 0 ? Strategy::pipelined : Strategy::bulk,
                        .pieces = 3};
    const Case test{scorings.at(seed % 3), 1 + key[3].below(4),
                    key[4].below(2) == 0 ? 8 << key[5].below(3) : 1 + key[5].below(20),
                    float_types.at(seed / 3 % 3), key[6].below(2) == 0 ? 0.4F : 0};
    on_shares(graph, 1 + seed / 9,
              [&](const GraphShare& share) { expect_attention(share, graph, tuning, test); });
  }
}

TEST_P(Attending, HugeScoresHubsAndEmptySharesAreSound) {
  const Graph hubs = random_graph({.nodes = 30, .edges = 13'000}, 2);
  expect_attention({context(), hubs}, hubs, {},
                   {.scoring = Scoring::additive, .heads = 2, .span = 4, .size = 200});
  const Graph lone = graph_of(2, {}, {});
  on_shares(lone, 4, [&](const GraphShare& share) {
    for (const Scoring scoring : scorings) expect_attention(share, lone, {}, {scoring, 2, 3});
  });
}

TEST_P(Attending, WithoutSelfLoopsANodeWithoutInEdgesGetsZero) {
  OpGraph ops(context());
  const Value x = ops.input(upload(matrix_of({{2}, {5}})));
  const auto plan = std::make_shared<AttentionPlan>(GraphShare(context(), graph_of(2, {0}, {1})),
                                                    AttentionOptions{.adds_self_loops = false});
  const Program program(
      ops, {attend(plan, {}, {.values = x, .source_scalars = x, .target_scalars = x})});
  program.run();
  EXPECT_EQ(values_of(download(program.result(0))), (std::vector<float>{0, 2}));
}

/// What the dropout leaves of each coefficient, summed at each node, where all scores are equal.
Tensor kept_sums(const GraphShare& share, Index heads, const Tuning& tuning = {}) {
  Context& context = share.context();
  const Tensor ones = blank(share.nodes(), heads);
  std::ranges::fill(ones.span<float>(), 1.0F);
  const Tensor step = context.to_device(Tensor::of(std::vector<Index>{3}));
  OpGraph ops(context);
  const Value x = ops.input(context.to_device(ones));
  const auto plan = std::make_shared<AttentionPlan>(
      share, AttentionOptions{.adds_self_loops = false, .tuning = tuning});
  const AttentionForm form{.heads = heads, .dropout = {0.5F, RandomKey(7), step.data<Index>()}};
  const Program program(
      ops, {attend(plan, form, {.values = x, .source_scalars = x, .target_scalars = x})});
  program.run();
  return context.download(program.result(0));
}

TEST_P(Attending, EachRepeatOfAnEdgeIsDroppedByItself) {
  const Graph graph = graph_of(2, std::vector<NodeId>(4000, 0), std::vector<NodeId>(4000, 1));
  const Tensor sums = kept_sums({context(), graph}, 8, {.chunk_length = 100});
  // Dropped together, they would give 0 or 2. The deviation is 0.016.
  for (Index head = 0; head < 8; ++head) EXPECT_NEAR(sums.matrix().row(1)[head], 1, 0.08);
}

// Saved runs resume to the bit, so these must never change.
TEST_P(Attending, AnEdgeWithoutRepeatsKeepsItsMasks) {
  const Tensor sums = kept_sums({context(), graph_of(3, {1, 2, 0}, {0, 1, 2})}, 16);
  std::string kept;
  for (const float sum : values_of(sums)) kept += sum > 0 ? '1' : '0';
  EXPECT_EQ(kept, "010001111101110101100100001000001011001000000111");
}

TEST(Repeats, AreNumberedInAnyOrderAndNotStoredWhereThereAreNone) {
  const Tensor offsets = Tensor::of(std::vector<Index>{0, 5, 5, 7});
  const auto numbered = [&](const std::vector<NodeId>& columns) {
    return number_repeats({3, 5, offsets, Tensor::of(columns)});
  };
  EXPECT_EQ(values_of<NodeId>(numbered({2, 0, 2, 0, 2, 2, 2})),
            (std::vector<NodeId>{0, 0, 1, 1, 2, 0, 1}));
  EXPECT_FALSE(numbered({4, 0, 1, 2, 3, 3, 4}));
}

TEST_P(Attending, TheWorkspaceDoesNotGrowWithEdgesTimesWidth) {
  const AttentionPlan plan({context(), random_graph({.nodes = 100, .edges = 200'000}, 3)},
                           {.tuning = {.chunk_length = 256}});
  EXPECT_LT(plan.backward_workspace_bytes({Scoring::gatv2, 8, 64, DType::float32}), 200'000 * 4);
}

/// Attention spelt out in ops on edges, and its gradients at the sources, the targets and the
/// values.
std::array<Tensor, 4> reference_edge_ops(const Graph& graph, const std::array<Tensor, 4>& in) {
  const auto edges = [&] { return blank(1, graph.edges()); };
  const auto rows = [&] { return blank(graph.nodes(), in[0].columns()); };
  const std::array per_edge{edges(), edges(), edges(), edges()};
  const auto at = [&](int i) { return per_edge.at(i).data<float>(); };
  std::array out{rows(), rows(), rows(), rows()};
  reference::run(graph, EdgeDot{in[0].view(), in[1].view(), at(0)});
  reference::run(graph, EdgeSoftmax{at(0), at(1)});
  reference::run(graph, EdgeSum{at(1), in[2].view(), out[3].view()});
  reference::run(graph, EdgeSum{at(1), in[3].view(), out[2].view(), true});
  reference::run(graph, EdgeDot{in[2].view(), in[3].view(), at(2)});
  reference::run(graph, EdgeSoftmax{at(1), at(3), at(2)});
  reference::run(graph, EdgeSum{at(3), in[1].view(), out[0].view(), true});
  reference::run(graph, EdgeSum{at(3), in[0].view(), out[1].view()});
  return out;
}

TEST_P(Attending, EdgeOpsAndTheirGradientsOnAnyRanks) {
  for (int seed = 0; seed < 12; ++seed) {
    const Graph graph = random_graph(
        {.nodes = seed == 7 ? 2 : 50, .edges = seed == 5 ? 0 : 700, .weighted = true}, seed);
    const Index width = std::array{1, 7, 32, 150}.at(seed / 3);
    const DType dtype = float_types.at(seed % 3);
    std::array<Tensor, 4> host;
    for (int i = 0; i < 4; ++i) {
      host.at(i) = rounded(scaled(random_matrix(graph.nodes(), width, i), 0.3F), dtype);
    }
    const auto expected = reference_edge_ops(graph, host);
    on_shares(graph, 1 + seed % 4, [&](const GraphShare& share) {
      OpGraph ops(share.context());
      std::vector<Value> in(4);
      for (int i = 0; i < 4; ++i) {
        in[i] = ops.input(share.context().to_device(convert(share.take(host.at(i)), dtype)));
      }
      const auto plan =
          std::make_shared<const EdgePlan>(share, Tuning{.chunk_length = 30, .pieces = 2});
      const Value output = edge_sum(plan, in[2], edge_softmax(plan, edge_dot(plan, in[0], in[1])));
      std::vector<Value> results = gradients(output, in[3], {in[0], in[1], in[2]});
      results.push_back(output);
      const Program program(ops, results);
      program.run();
      for (int i = 0; i < 4; ++i) {
        EXPECT_TRUE(close(share.context().download(program.result(i)), share.take(expected.at(i)),
                          tolerance_of(dtype), 0.1F))
            << "seed " << seed << ", result " << i;
      }
    });
  }
}

VICINAL_ON_EVERY_TARGET(Attending);

}  // namespace
}  // namespace vicinal::test
