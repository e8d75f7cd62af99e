#include "vicinal/gnn/trainer.hpp"

#include <algorithm>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/gnn/predict.hpp"
#include "vicinal/graph/generate.hpp"

namespace vicinal::test {
namespace {

Dataset small_dataset() {
  return generate_dataset({"small", 400, 4000, 100, 0.8, 24, 4}, 0);
}

Dataset with_sparse_features(Dataset data) {
  const Tensor features = features_of(data).dense();
  for (float& value : features.span<float>()) value = value > 2 ? value : 0;
  return data;
}

using Training = OnDevice;

TEST_P(Training, AGcnOfAnyDepthLearnsPlantedClasses) {
  for (const Index layers : {1, 2, 4}) {
    Trainer trainer(context(), small_dataset(), {.layers = layers, .hidden = 32, .epochs = 40});
    EXPECT_GT(trainer.train().best.quality.test, 0.8) << layers;
  }
}

TEST_P(Training, EveryModelLearnsPlantedClassesInEveryPrecision) {
  const Dataset data = small_dataset();
  for (const ModelType* type : built_in_models()) {
    for (const Precision precision : {Precision::tf32, Precision::bf16, Precision::fp16}) {
      TrainOptions options = options_for({type, {.dropout = 0.1F, .lr = 0.03}});
      // Their messages lose half of each feature, are thirteen times as many, or are none. Chance
      // is 0.25.
      const bool is_slow = type == parse_model_type("gine") || type == parse_model_type("pna") ||
                           type == parse_model_type("mlp");
      options.epochs = 25;
      options.precision = precision;
      EXPECT_GT(Trainer(context(), data, options).train().best.quality.test, is_slow ? 0.6 : 0.8)
          << type->name << " in " << name_of(precision);
    }
  }
}

TEST_P(Training, EveryModelsFirstLossIsAboutTheSameInEveryPrecision) {
  const Dataset data = small_dataset();
  for (const ModelType* type : built_in_models()) {
    TrainOptions options = options_for({type, {.dropout = 0.1F}});
    const float exact = Trainer(context(), data, options).run_epoch().loss;
    for (const Precision precision : {Precision::tf32, Precision::bf16, Precision::fp16}) {
      options.precision = precision;
      EXPECT_NEAR(Trainer(context(), data, options).run_epoch().loss, exact, 0.02 * exact)
          << type->name << " in " << name_of(precision);
    }
  }
}

TEST_P(Training, WithoutDropoutTheFeaturesAreAggregatedOnce) {
  for (const char* name : {"gcn", "sage", "gin", "sgc", "tag"}) {
    TrainOptions options = options_for({parse_model_type(name), {.layers = 1, .dropout = 0}});
    options.epochs = 5;
    Trainer once(context(), small_dataset(), options);
    for (const Executable* program : {&once.learner().training(), &once.learner().scoring()}) {
      for (const Executable::Step& step : program->steps()) {
        EXPECT_FALSE(step.name.starts_with("aggregate")) << name;
      }
    }
    options.stream_features = true;
    const float loss = Trainer(context(), small_dataset(), options).train().history.back().loss;
    EXPECT_NEAR(once.train().history.back().loss, loss, 1e-3 * loss) << name;
  }
}

TEST_P(Training, PredictingHoldsTwoLayersAtAnyDepth) {
  const auto peak = [&](Index layers) {
    Context own(context().device());
    const Dataset data = generate_dataset({"long", 20'000, 60'000, 100, 0.8, 32, 4}, 0);
    predict(Model(own, architecture_of({.layers = layers, .hidden = 32}, 32, 4), 0),
            shard_of({own, data.graph}, data));
    return own.memory().peak_bytes;
  };
  EXPECT_LT(peak(12), peak(3) + scratch_bytes(20'000, 32) / 4);
}

TEST_P(Training, TheSameSeedGivesTheSameBitsOnAnyNumberOfThreads) {
  const Dataset data = generate_dataset(scaled(*find_shape("arxiv"), 0.02), 0);
  const auto weights = [&](std::uint64_t seed, int threads) {
    const int before = thread_count();
    set_thread_count(threads);
    const TrainResult result = Trainer(context(), data, {.epochs = 3, .seed = seed}).train();
    set_thread_count(before);
    return result.weights.at("convs.0.lin.weight");
  };
  EXPECT_TRUE(same_bits(weights(1, 1), weights(1, 3)));
  EXPECT_FALSE(close(weights(1, 1), weights(2, 1)));
}

TEST_P(Training, EpochsAllocateNothing) {
  for (const Dataset& data : {small_dataset(), with_sparse_features(small_dataset())}) {
    Trainer trainer(context(), data, {.layers = 3});
    const Index allocations = context().memory().allocations;
    const float first_loss = trainer.run_epoch().loss;
    for (int epoch = 0; epoch < 15; ++epoch) trainer.run_epoch();
    EXPECT_LT(trainer.run_epoch().loss, first_loss);
    EXPECT_EQ(context().memory().allocations, allocations);
  }
}

TEST_P(Training, MostlyZeroFeaturesAreKeptSparse) {
  EXPECT_EQ(Trainer(context(), small_dataset(), {}).learner().facts().feature_form,
            FeatureForm::dense);
  EXPECT_EQ(
      Trainer(context(), with_sparse_features(small_dataset()), {}).learner().facts().feature_form,
      FeatureForm::sparse);
}

TEST_P(Training, TheWeightsAreThoseOfTheFirstBestEpoch) {
  const Dataset data = with_sparse_features(small_dataset());
  std::vector<std::optional<double>> history;
  const TrainResult result =
      Trainer(context(), data, {.adam = {.lr = 0.2}, .epochs = 60}).train([&](const Epoch& epoch) {
        history.push_back(epoch.quality.valid);
      });
  EXPECT_EQ(result.best.number, std::ranges::max_element(history) - history.begin() + 1);
  ASSERT_LT(result.best.number, std::ssize(result.history));

  const Model model(context(), {.widths = {24, 16, 4}}, result.weights);
  const Tensor outputs = predict(model, shard_of({context(), data.graph}, data)).outputs;
  const Quality again = rate(Metric::accuracy, {{}, outputs, data.labels, data.split});
  EXPECT_EQ(again.train, result.best.quality.train);
  EXPECT_EQ(again.valid, result.best.quality.valid);
  EXPECT_EQ(again.test, result.best.quality.test);
}

TEST_P(Training, OneNodeWithoutEdgesOrValidationKeepsTheLastEpoch) {
  const Dataset data{.graph = graph_of(1, {}, {}),
                     .features = Features(matrix_of({{1}})),
                     .labels = Tensor::of(std::vector<std::int32_t>{1}),
                     .split = Tensor::of(std::vector{Part::train}),
                     .classes = 2};
  const TrainResult result = Trainer(context(), data, {.epochs = 30}).train();
  EXPECT_EQ(result.best.number, 30);
  EXPECT_EQ(result.best.quality.train, 1.0);
  EXPECT_FALSE(result.best.quality.valid);
}

TEST_P(Training, ALossThatOverflowsStopsTheRun) {
  const Dataset data = small_dataset();
  std::ranges::fill(features_of(data).dense().span<float>(), 3e38F);
  for (const Index hidden : {16, 64}) {
    EXPECT_TRUE(refuses<Error>([&] { Trainer(context(), data, {.hidden = hidden}).train(); },
                               "not finite"));
  }
}

TEST_P(Training, WeightsOfAnotherModelAreRefused) {
  const Model model(context(), {.widths = {3, 4, 2}}, 0);
  const Weights weights = model.to_weights(model.parameters());
  const auto loading_with = [&](const char* name, const Tensor& tensor) {
    Weights changed = weights;
    changed[name] = tensor;
    return [&, changed] { const Model loaded(context(), model.architecture(), changed); };
  };
  EXPECT_TRUE(refuses(loading_with("convs.1.lin.weight", blank(2, 5)), "[2, 5]"));
  EXPECT_TRUE(refuses(loading_with("convs.0.att_src", blank(1, 4)), "'convs.0.att_src'"));
  EXPECT_TRUE(refuses(loading_with("convs.2.lin.weight", blank(2, 2)), "'convs.2.lin.weight'"));
}

VICINAL_ON_CPU_AND_GPU(Training);

}  // namespace
}  // namespace vicinal::test
