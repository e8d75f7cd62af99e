// Attention on any ranks, against the float64 reference.
#include <array>

#include "tests/support/checks.hpp"
#include "tests/support/messages.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/kernels/topology/repeats.hpp"
#include "vicinal/nn/operators.hpp"

namespace vicinal::test {
namespace {

template <class Logits>
MessageFunction attention_by(const Logits& logits) {
  return MessageFunction([=](const auto& in) {
    const auto source = at_source(in.graph, in.x);
    return segment_sum(in.graph, segment_softmax(in.graph, logits(in, source)) * source);
  });
}

/// GAT's, AGNN's and GATv2's.
std::array<MessageFunction, 3> attentions() {
  return {attention_by([](const auto& in, const auto& /*source*/) {
            return leaky_relu(at_source(in.graph, in.s) + at_target(in.graph, in.t), 0.2F);
          }),
          attention_by([](const auto& in, const auto& source) {
            return dot(source, at_target(in.graph, in.y)) * at_source(in.graph, in.s) *
                   at_target(in.graph, in.t * in.norm());
          }),
          attention_by([](const auto& in, const auto& source) {
            return dot(leaky_relu(source + at_target(in.graph, in.y), 0.2F), in.vector * in.norm());
          })};
}

using Attending = OnRanks;

TEST_P(Attending, EveryShapeOfHeadMatchesTheReference) {
  const Graph graph = random_graph({.nodes = 40, .edges = 300}, 1);
  for (const MessageFunction& attention : attentions()) {
    for (const auto& [heads, channels] :
         {std::pair{1, 1}, {8, 8}, {1, 41}, {3, 5}, {5, 12}, {2, 64}, {1, 300}, {2, 259}}) {
      expect_messages({context(), graph},
                      {.heads = heads, .channels = channels, .tuning = {.chunk_length = 19}},
                      attention);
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
    const MessageCase test{1 + key[3].below(4),
                           key[4].below(2) == 0 ? 8 << key[5].below(3) : 1 + key[5].below(20),
                           float_types.at(seed / 3 % 3),
                           {.chunk_length = 1 + key[2].below(40),
                            .strategy = seed % 2 == 0 ? Strategy::pipelined : Strategy::bulk,
                            .pieces = 3}};
    on_shards(graph, 1 + seed / 9, [&](const GraphShard& shard) {
      expect_messages(shard, test, attentions().at(seed % 3));
    });
  }
}

TEST_P(Attending, HugeLogitsHubsAndEmptyShardsAreSound) {
  expect_messages({context(), random_graph({.nodes = 30, .edges = 13'000}, 2)}, {.size = 200},
                  attentions().front());
  on_shards(graph_of(2, {}, {}), 4, [&](const GraphShard& shard) {
    for (const MessageFunction& attention : attentions()) expect_messages(shard, {2, 3}, attention);
  });
}

/// What the dropout leaves of each coefficient, summed at each node, where all logits are equal.
Tensor kept_sums(const GraphShard& shard, Index heads, const Tuning& tuning = {}) {
  const Tensor ones = blank(shard.all_nodes(), heads);
  std::ranges::fill(ones.span<float>(), 1.0F);
  Workbench bench(shard, {tuning});
  const ir::Value logits = bench.input(ones, ir::Type::per_head(bench.graph.targets(), heads));
  const ir::Value values = split_heads(bench.on_nodes(ones), heads);
  return bench
      .run(
          {nn::additive_attention(bench.graph, values, logits, logits, 0.2F, {0.5F, RandomKey(7)})})
      .front();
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

VICINAL_ON_EVERY_TARGET(Attending);

}  // namespace
}  // namespace vicinal::test
