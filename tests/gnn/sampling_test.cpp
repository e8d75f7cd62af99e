// Training on samples, and outputs in pieces, against the whole graph.
#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/gnn/pieces.hpp"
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
    if (coin(1)) data.edge_features = Features(random_matrix(700, 3, seed));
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
    options.joins = coin(9);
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

// One seed in many has a hub near it, whose row is split and whose sample outgrows the plan.
TEST_P(Sampling, BatchesOfAnySizeGiveTheWholeGraphsLoss) {
  Dataset data = generate_dataset({"hubs", 4000, 4000, 50, 0.8, 12, 5}, 0);
  std::vector<NodeId> sources = all_up_to(4000);
  std::vector<NodeId> targets(4000, 7);
  for (NodeId node = 0; node < 4000; ++node) {
    sources.insert(sources.end(), {node / 50 + 10, 3999});
    targets.insert(targets.end(), 2, node);
  }
  data.graph = graph_of(4000, sources, targets);
  data.edge_features = Features(random_matrix(data.graph.edges(), 3, 0));
  for (const char* type : {"gcn", "sage", "gat", "gine", "rgcn"}) {
    TrainOptions options = options_for({parse_model_type(type), {.dropout = 0, .lr = 1e-12}});
    options.attention_dropout = 0;
    data.split = Tensor::of(std::vector(4000, Part::train));
    const float loss = Trainer(context(), data, options).run_epoch().loss;
    options.fanouts = {all_neighbors, all_neighbors};
    Index unplanned = 0;
    for (const Index size : {1500, 30}) {
      options.batch_size = size;
      Trainer sampled(context(), data, options);
      EXPECT_NEAR(sampled.run_epoch().loss, loss, 1e-4 * loss) << type << ' ' << size;
      unplanned = sampled.learner().sampled()->unplanned_steps();
    }
    EXPECT_GE(unplanned, 1);
    EXPECT_LE(unplanned, 4);
  }
}

TEST_P(Sampling, AStepUpdatesOnlyTheEmbeddingsThatItReads) {
  Dataset data = generate_dataset({"ring", 100, 100, 50, 0.8, 1, 3}, 0);
  std::vector<NodeId> next = all_up_to(100);
  std::ranges::rotate(next, next.begin() + 1);
  data.graph = graph_of(100, next, all_up_to(100));
  data.features = Features(make_csr(100, 100, {all_up_to(100), all_up_to(100)}));
  data.split = Tensor::of(std::vector(100, Part::valid));
  std::fill_n(data.split.data<Part>(), 10, Part::train);
  for (const auto& [type, table] :
       {std::pair("gcn", "convs.0.lin.weight"), {"sage", "convs.0.lin_l.weight"}}) {
    TrainOptions options = options_for({parse_model_type(type), {.weight_decay = 0.1}});
    Trainer whole(context(), data, options);
    const Tensor before = whole.state().weights.at(table);
    options.fanouts = {5, 5};
    options.has_embeddings = true;
    Trainer sampled(context(), data, options);
    for (int epoch = 0; epoch < 3; ++epoch) {
      const float loss = whole.run_epoch().loss;
      EXPECT_NEAR(sampled.run_epoch().loss, loss, 1e-4);
    }
    // Two hops from the ten seeds.
    const Tensor after = sampled.state().weights.at(table);
    EXPECT_TRUE(
        close(after.slice(1, 0, 12), whole.state().weights.at(table).slice(1, 0, 12), 1e-3));
    EXPECT_TRUE(same_bits(after.slice(1, 12, 88), before.slice(1, 12, 88)));
  }
}

TEST_P(Sampling, NodesGoInGroupsWhereTheHostLacksRoom) {
  const RandomCase one(1);
  const DatasetShard shard = shard_of({context(), one.data.graph}, one.data);
  const Model model(context(), architecture_of(one.options, 12, 5), 0);
  const auto stored = std::make_shared<StoredView>(ViewShard(shard), Budget());
  Pieces pieces(model, stored, Precision::fp32, all_up_to(300));
  for (const Index bytes : {4000, 0}) {
    EXPECT_TRUE(close(pieces.run(bytes), predict(model, shard, {}).outputs));
  }
}

TEST_P(Sampling, NoProductRunsOnTheNodesOfTheLastHop) {
  const Dataset data = generate_dataset({"wide", 20'000, 400'000, 100, 0.2, 64, 4}, 0);
  for (const char* type : {"gcn", "sage"}) {
    TrainOptions options = options_for({parse_model_type(type)});
    options.fanouts = {10, 10};
    options.batch_size = 32;
    const Trainer trainer(context(), data, options);
    Index flops = 0;
    for (const Executable::Step& step : trainer.learner().training().steps()) {
      if (step.name.starts_with("matmul")) flops += step.cost.flops;
    }
    // One product of the first layer, on the 2,500 or more nodes of a sample.
    EXPECT_LT(flops, 2 * 2500 * 64 * 16) << type;
    EXPECT_GT(flops, 0);
  }
}

TEST_P(Sampling, AStepCopiesNoRowsButTheFeatures) {
  const Dataset data = generate_dataset({"wide", 20'000, 400'000, 100, 0.2, 64, 4}, 0);
  TrainOptions options = options_for({parse_model_type("sage"), {.layers = 3}});
  options.fanouts = {4, 4, 4};
  const Trainer trainer(context(), data, options);
  std::map<std::string, int> counts;
  for (const Executable::Step& step : trainer.learner().training().steps()) {
    ++counts[step.name.substr(0, step.name.find(' '))];
  }
  EXPECT_EQ(counts["take"], 1);
  EXPECT_EQ(counts["aggregate"], 5);
  EXPECT_EQ(counts["pad"] + counts["slice"] + counts["pointwise"], 0);
}

// Where all features are alike, it makes no difference which neighbours are drawn.
TEST_P(Sampling, ASampledSumIsScaledUpToTheWholeOne) {
  Dataset data = generate_dataset({"dense", 200, 8000, 50, 0.8, 1, 2}, 0);
  std::ranges::fill(features_of(data).dense().span<float>(), 1);
  for (const char* type : {"gin", "gine", "gcn"}) {
    data.edge_features = Features(blank(data.graph.edges(), 1));
    std::ranges::fill(data.edge_features->dense().span<float>(), 1);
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
