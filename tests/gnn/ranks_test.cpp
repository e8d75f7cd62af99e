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
