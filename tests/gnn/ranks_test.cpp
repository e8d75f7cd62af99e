// Neither the ranks nor where the features lie change what is learnt, beyond rounding.
#include "tests/support/ranks.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"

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

Workload workload_of(const TrainOptions& options, Index features, Index classes) {
  return {architecture_of(options, features, classes), storage_of(options.precision),
          training_form(options, Task::classes)};
}

struct Outcome {
  Tensor losses = blank(1, 8);
  Weights weights;
  Index peak_bytes = 0;
  FeatureForm form{};
};

class SpreadTraining : public OnRanks {
 protected:
  Outcome train(const Dataset& data, int ranks, TrainOptions options,
                Index memory = Index{1} << 40) {
    const Partition partition = cut_little(data.graph, ranks);
    Outcome run;
    options.epochs = run.losses.size();
    on_ranks(ranks, [&](const SharedCommunicator& communicator) {
      Context& here = communicator->context();
      here.limit_memory(memory);
      Trainer trainer(shard_of(ranks == 1 ? GraphShard(here, data.graph)
                                          : GraphShard(communicator, data.graph, partition),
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
      run = {run.losses,
             trainer.learner().model().to_weights(trainer.learner().model().parameters()),
             peak_bytes, trainer.learner().facts().feature_form};
    });
    return run;
  }

  /// On a GPU that is too small to spend memory on overlap.
  Index least_peak(const Dataset& data, int ranks, const TrainOptions& options) {
    return train(data, ranks, options, Index{1} << 28).peak_bytes;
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

TEST_P(SpreadTraining, TheLossCurveIsTheSameWithEmptyShards) {
  expect_same_on_any_ranks(directed_dataset(5));
}

TEST_P(SpreadTraining, EveryModelLearnsOnPrunedEdgesAsOneRankDoesOnAll) {
  for (int seed = 0; seed < 2 * std::ssize(built_in_models()); ++seed) {
    const RandomKey key(seed);
    const ModelType* type = built_in_models()[seed / 2];
    SCOPED_TRACE(testing::Message() << type->name << ", seed " << seed);
    Dataset data = with_few_training_nodes(Part::none);
    data.graph = random_graph({.nodes = 300, .edges = 700, .weighted = seed % 2 == 0}, seed);
    // So few that some ranks have none.
    std::ranges::fill(data.split.span<Part>().subspan(key[0].below(2) == 0 ? 20 : 200), Part::none);
    ModelRequest request{type, {.layers = type->least_layers + key[1].below(3), .lr = 1e-3}};
    if (type->defaults.aggregator) {
      request.settings.aggregator = seed % 2 == 0 ? Reduce::max : Reduce::mean;
    }
    TrainOptions options = options_for(request);
    options.prunes = false;
    const Outcome alone = train(data, 1, options);
    options.prunes = true;
    if (nn::traits_of(architecture_of(options, 24, 30)).has_spmm) {
      options.tuning.strategy = static_cast<Strategy>(key[2].below(5));
    }
    EXPECT_TRUE(close(train(data, 4, options).losses, alone.losses, 2e-4));
  }
}

TEST_P(SpreadTraining, ScoringOnlyAFewLabelledNodesChangesNothing) {
  const Dataset all = with_few_training_nodes(Part::test);
  const Dataset few = with_few_training_nodes(Part::none);
  for (const ModelType* type : built_in_models()) {
    const TrainOptions options = options_for({type});
    SCOPED_TRACE(type->name);
    TrainOptions whole = options;
    whole.prunes = false;
    const Outcome expected = train(all, 1, whole);
    for (const int ranks : {1, 3}) expect_same(train(few, ranks, options), expected);
  }
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    EXPECT_TRUE(close(train(few, 2, {.precision = precision}).losses,
                      train(all, 1, {.prunes = false}).losses, 0.01));
  }
}

TEST_P(SpreadTraining, RanksThatHaveNoLabelledNodeTakePart) {
  const Dataset data = directed_dataset(40);
  std::ranges::fill(data.split.span<Part>(), Part::none);
  data.split.span<Part>()[7] = Part::train;
  for (const int ranks : {3, 8}) expect_same(train(data, ranks, {}), train(data, 1, {}));
}

TEST_P(SpreadTraining, NodesOutsideTheSplitTakeNoMemoryForLogits) {
  const Dataset data = generate_dataset({"sparse", 20'000, 100'000, 100, 0.8, 16, 200}, 0);
  for (Index node = 0; Part& part : data.split.span<Part>()) {
    part = node++ % 50 == 0 ? Part::train : Part::none;
  }
  for (const char* name : {"gcn", "sage", "gin", "tag"}) {
    const TrainOptions options = options_for({parse_model_type(name)});
    Workload workload = workload_of(options, 16, 200);
    if (workload.training) workload.training->training_hops = 0;
    workload.scored_nodes = 400;
    const Index estimate =
        estimate_memory({.nodes = 20'000, .edges = data.graph.edges()}, true, workload);
    EXPECT_LT(estimate - gpu_matmul_workspace_bytes({16, 200, 20'000}),
              scratch_bytes(20'000, 200) / 4 * 3)
        << name;
    EXPECT_LT(least_peak(data, 1, options), estimate / 10 * 11) << name;
  }
}

TEST_P(SpreadTraining, LogitsInBfloat16TakeNoFloat32Copy) {
  const Dataset data = generate_dataset({"classes", 20'000, 100'000, 100, 0.8, 16, 200}, 0);
  const TrainOptions options{.precision = Precision::bf16};
  const Index peak_bytes = least_peak(data, 1, options);
  EXPECT_LT(peak_bytes, least_peak(data, 1, {}) - scratch_bytes(20'000, 200) / 3);
  EXPECT_LT(peak_bytes, estimate_memory({.nodes = 20'000, .edges = data.graph.edges()}, true,
                                        workload_of(options, 16, 200)) /
                            10 * 11);
}

TEST_P(SpreadTraining, AttentionDropsTheSameEdgesOnAnyRanks) {
  const Dataset data = directed_dataset(100);
  for (const char* name : {"gat", "gatv2"}) {
    const TrainOptions options = options_for({parse_model_type(name), {.heads = 2}});
    expect_same(train(data, 3, options), train(data, 1, options));
  }
}

TEST_P(SpreadTraining, HalfFeaturesTrainAlikeInEveryForm) {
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

TEST_P(SpreadTraining, ARankHoldsItsShardItsHaloAndTheWeights) {
  const Dataset data = generate_dataset({"blocks", 40'000, 400'000, 500, 0.95, 64, 8}, 0);
  const TrainOptions options{
      .layers = 3, .hidden = 64, .tuning = {.strategy = Strategy::pipelined}};
  const Partition partition = cut_little(data.graph, 4);
  Index allowed = 0;
  for (int rank = 0; rank < 4; ++rank) {
    allowed = std::max(allowed, estimate_memory(size_of_shard(data.graph, partition, rank), true,
                                                workload_of(options, 64, 8)));
  }
  const Index held = least_peak(data, 4, options);
  EXPECT_LT(held, allowed + allowed / 10);
  EXPECT_LT(held, least_peak(data, 1, options) / 5 * 2);
}

TEST_P(SpreadTraining, LaterLayersGradientsAreSummedBesideTheLastPassOverTheEdges) {
  const Dataset data = generate_dataset({"small", 300, 3000, 50, 0.8, 40, 5}, 0);
  on_shards(data.graph, 2, [&](const GraphShard& graph) {
    const Trainer trainer(shard_of(graph, data), options_for({}));
    std::string order;
    for (const Executable::Step& step : trainer.learner().training().steps()) {
      if (step.communicates) {
        order += step.name.starts_with("all-reduce's") ? 's'
                 : step.name.starts_with("all")        ? 'r'
                                                       : 'e';
      }
    }
    EXPECT_EQ(order, "eeeser");
  });
}

VICINAL_ON_CPU_AND_GPU(SpreadTraining);

}  // namespace
}  // namespace vicinal::test
