// Leaving out the rows that the loss and the metric cannot reach changes neither.
#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal::test {
namespace {

/// One node in `every` trains, and as many validate.
Dataset seldom_labelled(Index nodes, Index every) {
  Dataset data = generate_dataset({"seldom", nodes, 8 * nodes, 50, 0.8, 12, 5}, 0);
  for (Index node = 0; Part& part : data.split.span<Part>()) {
    const Index turn = node++ % every;
    part = turn == 0 ? Part::train : turn == 1 ? Part::valid : Part::none;
  }
  return data;
}

Index flops_of(const Executable& program) {
  Index flops = 0;
  for (const Executable::Step& step : program.steps()) flops += step.cost.flops;
  return flops;
}

class PrunedTraining : public OnDevice {
 protected:
  void expect_no_change(const Dataset& data, TrainOptions options) {
    options.prunes = false;
    Trainer whole(context(), data, options);
    options.prunes = true;
    Trainer pruned(context(), data, options);
    for (int epoch = 0; epoch < 3; ++epoch) {
      const float loss = whole.run_epoch().loss;
      ASSERT_NEAR(pruned.run_epoch().loss, loss, 2e-4 * loss);
    }
    const Tensor all = context().download(whole.learner().scoring().result(0));
    std::vector<NodeId> scored = all_up_to(all.rows());
    std::erase_if(scored, [&](NodeId node) { return data.split.data<Part>()[node] == Part::none; });
    EXPECT_TRUE(close(context().download(pruned.learner().scoring().result(0)),
                      take_rows(all, Tensor::of(scored)), 2e-3));
  }
};

TEST_P(PrunedTraining, EveryModelLearnsAndScoresAsOnAllRows) {
  for (int seed = 0; seed < 5 * std::ssize(built_in_models()); ++seed) {
    const RandomKey key(seed);
    const auto coin = [&](int toss) { return key[toss].below(2) == 0; };
    const ModelType* type = built_in_models()[seed % built_in_models().size()];
    SCOPED_TRACE(testing::Message() << type->name << ", seed " << seed);
    Dataset data = seldom_labelled(300, 40);
    data.graph = random_graph({.nodes = 300, .edges = 700, .weighted = coin(0)}, seed);
    if (coin(1)) data.edge_features = Features(random_matrix(700, 3, seed));
    ModelRequest request{type, {.layers = type->least_layers + key[2].below(4), .lr = 1e-3}};
    if (coin(3)) request.settings.dropout = 0;
    if (type->defaults.aggregator) {
      request.settings.aggregator = static_cast<Reduce>(key[4].below(4));
    }
    request.input_map = request.output_map = request.residual = coin(5);
    if (request.output_map) request.norm = static_cast<Norm>(key[6].below(3));
    expect_no_change(data, options_for(request));
  }
}

TEST_P(PrunedTraining, SparseAndStreamedFeaturesArePickedAfterTheirProduct) {
  const Dataset data = seldom_labelled(300, 40);
  expect_no_change(data, {.hidden = 8, .stream_features = true});
  for (float& value : features_of(data).dense().span<float>()) value = value > 2 ? value : 0;
  expect_no_change(data, {.hidden = 8});
}

TEST_P(PrunedTraining, ALargeGraphWithFewLabelsIsPrunedUnasked) {
  const Dataset data = seldom_labelled(60'000, 1000);
  const Trainer whole(context(), data, {.prunes = false});
  const Trainer pruned(context(), data, {});
  EXPECT_LT(5 * flops_of(pruned.learner().training()), flops_of(whole.learner().training()));
  EXPECT_LT(5 * flops_of(pruned.learner().scoring()), flops_of(whole.learner().scoring()));
}

VICINAL_ON_CPU_AND_GPU(PrunedTraining);

}  // namespace
}  // namespace vicinal::test
