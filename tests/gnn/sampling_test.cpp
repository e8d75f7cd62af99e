// Training on samples, and outputs in pieces, against the whole graph.
#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/gnn/predict.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal::test {
namespace {

struct RandomCase {
  Dataset data = generate_dataset({"random", 300, 3000, 50, 0.8, 12, 5}, 0);
  TrainOptions options;

  explicit RandomCase(int seed) {
    const RandomKey key(seed);
    const auto coin = [&](int toss) { return key[toss].below(2) == 0; };
    const ModelType* type = built_in_models()[seed % built_in_models().size()];
    data.graph = random_graph({.nodes = 300, .edges = 700, .weighted = coin(0)}, seed);
    if (coin(1)) data.edge_features = random_matrix(700, 3, seed);
    if (coin(7)) {
      for (float& value : features_of(data).dense().span<float>()) value = value > 2 ? value : 0;
    }
    for (Index node = 0; Part& part : data.split.span<Part>()) {
      part = node++ % 20 == 0 ? Part::train : Part::valid;
    }
    ModelRequest request{type,
                         {.layers = type->least_layers + key[2].below(3), .hidden = 8, .lr = 1e-3}};
    if (request.settings.layers == 1) request.settings.hidden.reset();
    if (type->defaults.aggregator) {
      request.settings.aggregator = static_cast<Reduce>(key[4].below(4));
    }
    request.input_map = request.output_map = request.residual = coin(5);
    request.jump = request.output_map && coin(8);
    if (request.output_map && coin(6)) request.norm = Norm::layer;
    options = options_for(request);
    options.attention_dropout = 0;  // which draws by the nodes' places in a sample
  }

  int hops() const { return nn::traits_of(architecture_of(options, 12, 5, 3)).hops; }
};

using Sampling = OnDevice;

TEST_P(Sampling, FanOutsAboveEveryDegreeTrainAsTheWholeGraphDoes) {
  for (int seed = 0; seed < 6 * std::ssize(built_in_models()); ++seed) {
    RandomCase one(seed);
    SCOPED_TRACE(testing::Message() << one.options.model.type->name << ", seed " << seed);
    Trainer whole(context(), one.data, one.options);
    one.options.fanouts.assign(std::max(one.hops(), 1), 700);
    Trainer sampled(context(), one.data, one.options);
    for (int epoch = 0; epoch < 3; ++epoch) {
      const float loss = whole.run_epoch().loss;
      ASSERT_NEAR(sampled.run_epoch().loss, loss, 2e-4 * loss);
    }
    // Adam's first moment is a mean of the gradients.
    for (const Weights means = sampled.state().means;
         const auto& [name, mean] : whole.state().means) {
      EXPECT_TRUE(close(means.at(name), mean, 1e-3)) << name;
    }
  }
}

TEST_P(Sampling, PiecesGiveTheWholeGraphsOutputs) {
  for (int seed = 0; seed < 6 * std::ssize(built_in_models()); ++seed) {
    const RandomCase one(seed);
    SCOPED_TRACE(testing::Message() << one.options.model.type->name << ", seed " << seed);
    const DatasetShard shard = shard_of({context(), one.data.graph}, one.data);
    const Model model(context(),
                      architecture_of(one.options, 12, 5, one.data.edge_features ? 3 : 0), seed);
    const bool embeddings = seed % 5 == 0 && model.architecture().widths.size() > 2;
    const Tensor whole = predict(model, shard, {.embeddings = embeddings}).outputs;
    const std::vector<NodeId> nodes =
        seed % 2 == 0 ? all_up_to(300) : std::vector<NodeId>{250, 3, 77};
    // On a CPU this only makes the pieces small.
    if (!context().on_gpu()) context().limit_memory(context().memory().bytes + 100'000);
    EXPECT_TRUE(close(predict(model, shard, {.embeddings = embeddings, .nodes = nodes}).outputs,
                      take_rows(whole, Tensor::of(nodes))));
    context().limit_memory(Index{1} << 40);
  }
}

// Where all features are alike, it makes no difference which neighbours are drawn.
TEST_P(Sampling, ASampledSumIsScaledUpToTheWholeOne) {
  Dataset data = generate_dataset({"dense", 200, 8000, 50, 0.8, 1, 2}, 0);
  std::ranges::fill(features_of(data).dense().span<float>(), 1);
  for (const char* type : {"gin", "gine", "gcn"}) {
    data.edge_features = blank(data.graph.edges(), 1);
    std::ranges::fill(data.edge_features.span<float>(), 1);
    TrainOptions options = options_for({parse_model_type(type), {.layers = 1, .dropout = 0}});
    const float loss = Trainer(context(), data, options).run_epoch().loss;
    options.fanouts = {3};
    EXPECT_NEAR(Trainer(context(), data, options).run_epoch().loss, loss, 0.01 * loss) << type;
  }
}

TEST_P(Sampling, WhereTheWholeGraphDoesNotFitItIsScoredInPieces) {
  const Dataset data = generate_dataset({"large", 20'000, 100'000, 100, 0.8, 16, 4}, 0);
  const TrainOptions options{.hidden = 256, .epochs = 1, .fanouts = {2, 2}, .batch_size = 500};
  const auto train = [&] {
    Trainer trainer(context(), data, options);
    return std::pair(trainer.train().best.quality.test, trainer.learner().facts().is_in_pieces);
  };
  const auto [exact, was_in_pieces] = train();
  context().limit_memory(context().memory().bytes + scratch_bytes(20'000, 256));
  const auto [accuracy, is_in_pieces] = train();
  EXPECT_FALSE(was_in_pieces);
  EXPECT_TRUE(is_in_pieces);
  EXPECT_NEAR(accuracy.value_or(0), exact.value_or(1), 1e-3);
}

VICINAL_ON_CPU_AND_GPU(Sampling);

}  // namespace
}  // namespace vicinal::test
