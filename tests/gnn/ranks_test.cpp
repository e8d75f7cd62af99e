// Neither the ranks nor where the features lie change what is learnt, beyond rounding.
#include "tests/support/ranks.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/trainer.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/partitioners.hpp"

namespace vicinal::test {
namespace {

Dataset directed_dataset(Index nodes, bool sparse = false) {
  Dataset data = generate_dataset({"small", nodes, 10 * nodes, 50, 0.8, 24, 4}, 0);
  data.graph = random_graph({.nodes = nodes, .edges = 8 * nodes}, 1);
  const Tensor features = features_of(data).dense();
  for (float& value : features.span<float>()) value = !sparse || value > 2 ? value : 0;
  return data;
}

/// Of more classes than a layer is wide, with every ninth node training.
Dataset with_few_training_nodes(Part others) {
  Dataset data = generate_dataset({"few", 300, 3000, 10, 0.8, 24, 30}, 0);
  for (Index node = 0; Part& part : data.split.span<Part>()) {
    part = node++ % 9 == 0 ? Part::train : others;
  }
  return data;
}

struct Outcome {
  Tensor losses = blank(1, 8);
  Weights weights;
  Index peak_bytes = 0;
  FeatureForm form{};
};

class SpreadTraining : public OnRanks {
 protected:
  Outcome train(const Dataset& data, int ranks, TrainOptions options) {
    const Partition partition =
        cut_evenly(data.graph, community_line(context(), data.graph), ranks);
    Outcome run;
    options.epochs = run.losses.size();
    on_ranks(ranks, [&](const SharedCommunicator& communicator) {
      Context& here = communicator->context();
      Trainer trainer(share_of(ranks == 1 ? GraphShare(here, data.graph)
                                          : GraphShare(communicator, data.graph, partition),
                               data),
                      options);
      const Index allocations = here.memory().allocations;
      for (Index epoch = 0; epoch < options.epochs; ++epoch) {
        const float loss = trainer.run_epoch().loss;
        EXPECT_EQ(communicator->broadcast(loss), loss);
        if (communicator->rank() == 0) run.losses.data<float>()[epoch] = loss;
      }
      EXPECT_EQ(here.memory().allocations, allocations);
      const Index peak_bytes = communicator->max(here.memory().peak_bytes);
      if (communicator->rank() != 0) return;
      run = {run.losses, trainer.model().to_weights(trainer.model().parameters()), peak_bytes,
             trainer.feature_form()};
    });
    return run;
  }

  static void expect_same(const Outcome& run, const Outcome& alone) {
    EXPECT_TRUE(close(run.losses, alone.losses));
    for (const auto& [name, tensor] : alone.weights) {
      EXPECT_TRUE(close(run.weights.at(name), tensor, 1e-3)) << name;
    }
  }

  void expect_same_on_any_ranks(const Dataset& data) {
    const auto alone = train(data, 1, {.layers = 3});
    for (const int ranks : {2, 3, 8}) {
      for (const Strategy strategy : {Strategy::direct, Strategy::pipelined, Strategy::bulk}) {
        SCOPED_TRACE(testing::Message() << ranks << " ranks, " << name_of(strategy));
        expect_same(train(data, ranks, {.layers = 3, .tuning = {.strategy = strategy}}), alone);
      }
    }
  }
};

TEST_P(SpreadTraining, TheLossCurveWithDropoutIsTheSameOnAnyRanks) {
  expect_same_on_any_ranks(directed_dataset(200));
}

TEST_P(SpreadTraining, TheLossCurveIsTheSameOnSparseFeatures) {
  expect_same_on_any_ranks(directed_dataset(200, true));
}

TEST_P(SpreadTraining, TheLossCurveIsTheSameWithEmptyShares) {
  expect_same_on_any_ranks(directed_dataset(5));
}

// Nodes in the test part change no weight, but with enough of them every node is scored.
TEST_P(SpreadTraining, ScoringOnlyAFewLabelledNodesChangesNothing) {
  const Dataset all = with_few_training_nodes(Part::test);
  const Dataset few = with_few_training_nodes(Part::none);
  for (int kind = 0; kind <= static_cast<int>(ModelKind::appnp); ++kind) {
    const TrainOptions options = recipe_for({.kind = static_cast<ModelKind>(kind)});
    SCOPED_TRACE(name_of(options.model.kind));
    const Outcome expected = train(all, 1, options);
    for (const int ranks : {1, 3}) expect_same(train(few, ranks, options), expected);
  }
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    EXPECT_TRUE(
        close(train(few, 2, {.precision = precision}).losses, train(all, 1, {}).losses, 0.01));
  }
}

TEST_P(SpreadTraining, RanksThatHaveNoLabelledNodeTakePart) {
  const Dataset data = directed_dataset(40);
  std::ranges::fill(data.split.span<Part>(), Part::none);
  data.split.span<Part>()[7] = Part::train;
  for (const int ranks : {3, 8}) expect_same(train(data, ranks, {}), train(data, 1, {}));
}

TEST_P(SpreadTraining, NodesOutsideTheSplitTakeNoMemoryForScores) {
  const Dataset data = generate_dataset({"sparse", 20'000, 100'000, 100, 0.8, 16, 200}, 0);
  for (Index node = 0; Part& part : data.split.span<Part>()) {
    part = node++ % 50 == 0 ? Part::train : Part::none;
  }
  for (const ModelKind kind : {ModelKind::gcn, ModelKind::sage, ModelKind::gin, ModelKind::tag}) {
    const TrainOptions options = recipe_for({.kind = kind});
    const Workload workload{.model = architecture_of(options, 16, 200),
                            .trains = true,
                            .drops = true,
                            .share_scored = 0.02};
    const MemoryEstimate estimate =
        estimate_memory({.nodes = 20'000, .edges = data.graph.edges()}, true, workload);
    EXPECT_LT(estimate.activations, scratch_bytes(20'000, 200) / 2);
    EXPECT_LT(train(data, 1, options).peak_bytes, estimate.total() / 10 * 11) << name_of(kind);
  }
}

TEST_P(SpreadTraining, ScoresInBfloat16TakeNoFloat32Copy) {
  const Dataset data = generate_dataset({"classes", 20'000, 100'000, 100, 0.8, 16, 200}, 0);
  const TrainOptions options{.precision = Precision::bf16};
  const Workload workload{.model = architecture_of(options, 16, 200),
                          .trains = true,
                          .drops = true,
                          .dtype = DType::bfloat16};
  const MemoryEstimate estimate =
      estimate_memory({.nodes = 20'000, .edges = data.graph.edges()}, true, workload);
  EXPECT_LT(estimate.activations, scratch_bytes(20'000, 200));
  EXPECT_LT(train(data, 1, options).peak_bytes, estimate.total() / 10 * 11);
}

TEST_P(SpreadTraining, AttentionDropsTheSameEdgesOnAnyRanks) {
  const Dataset data = directed_dataset(100);
  for (const ModelKind kind : {ModelKind::gat, ModelKind::gatv2}) {
    const TrainOptions options = recipe_for({.kind = kind, .heads = 2});
    expect_same(train(data, 3, options), train(data, 1, options));
  }
}

TEST_P(SpreadTraining, NarrowFeaturesTrainAlikeInEveryForm) {
  for (const bool sparse : {false, true}) {
    const Dataset data = directed_dataset(333, sparse);
    const Tensor losses =
        train(data, 2, {.precision = Precision::fp16, .stream_features = true}).losses;
    EXPECT_TRUE(close(losses, train(data, 1, {}).losses, 0.005)) << sparse;
  }
}

TEST_P(SpreadTraining, TheSameRanksGiveTheSameBits) {
  const Dataset data = directed_dataset(300);
  EXPECT_TRUE(same_bits(train(data, 3, {}).weights.at("convs.0.lin.weight"),
                        train(data, 3, {}).weights.at("convs.0.lin.weight")));
}

TEST_P(SpreadTraining, StreamedFeaturesTrainAsResidentOnesDo) {
  for (const auto& [nodes, ranks] : {std::pair{333, 1}, {333, 3}, {5, 8}}) {
    const Dataset data = directed_dataset(nodes);
    const auto streamed = train(data, ranks, {.stream_features = true});
    EXPECT_EQ(streamed.form, FeatureForm::streamed);
    expect_same(streamed, train(data, 1, {}));
  }
}

TEST_P(SpreadTraining, ARankHoldsItsShareItsHaloAndTheWeights) {
  const Dataset data = generate_dataset({"blocks", 40'000, 400'000, 500, 0.95, 64, 8}, 0);
  const TrainOptions options{
      .layers = 3, .hidden = 64, .tuning = {.strategy = Strategy::pipelined}};
  const Partition partition = cut_evenly(data.graph, community_line(context(), data.graph), 4);
  Index allowed = 0;
  for (int rank = 0; rank < 4; ++rank) {
    const Workload workload{
        .model = architecture_of(options, 64, 8), .trains = true, .drops = true};
    allowed = std::max(
        allowed,
        estimate_memory(size_of_share(data.graph, partition, rank), true, workload).total());
  }
  const Index held = train(data, 4, options).peak_bytes;
  EXPECT_LT(held, allowed + allowed / 10);
  EXPECT_LT(held, train(data, 1, options).peak_bytes / 5 * 2);
}

VICINAL_ON_CPU_AND_GPU(SpreadTraining);

}  // namespace
}  // namespace vicinal::test
