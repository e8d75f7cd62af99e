// Joined steps train as they do apart.
#include <set>

#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/kernels/matmul/tall.hpp"

namespace vicinal::test {
namespace {

class Joins : public OnRanks {
 protected:
  struct Outcome {
    Weights gradients;  ///< a tenth of them
    float loss = 0;
    std::set<std::string> steps;
  };

  /// A GPU gets rows enough for its tall GEMMs.
  Dataset data(Index classes, Index degree = 6) {
    const Index nodes = context().on_gpu() ? 2 * cuda::least_tall_rows + 777 : 300;
    return generate_dataset({"joined", nodes, degree * nodes, 100, 0.8, 20, classes}, 0);
  }

  Outcome first_epoch(const Dataset& data, const TrainOptions& options, int ranks) {
    Outcome found;
    on_shards(data.graph, ranks, [&](const GraphShard& graph) {
      Trainer trainer(shard_of(graph, data), options);
      Outcome own{.loss = trainer.run_epoch().loss};
      own.gradients = trainer.state().means;
      for (const Executable::Step& step : trainer.learner().training().steps()) {
        own.steps.insert(step.name.substr(0, step.name.find(" [")));
      }
      if (graph.communicator().rank() == 0) found = own;
    });
    return found;
  }

  Outcome expect_the_same(const Dataset& data, TrainOptions options, int ranks = 1) {
    options.joins = false;
    const Outcome apart = first_epoch(data, options, ranks);
    options.joins = true;
    Outcome joined = first_epoch(data, options, ranks);
    // A ReLU near zero may turn with the rounding.
    const double tolerance = options.precision == Precision::fp32 ? 2e-3 : 0.08;
    EXPECT_NEAR(joined.loss, apart.loss, tolerance / 20 * apart.loss);
    for (const auto& [name, expected] : apart.gradients) {
      EXPECT_LT(relative_error(joined.gradients.at(name), expected), tolerance) << name;
    }
    return joined;
  }

  static TrainOptions options_of(const char* type, Index hidden, Precision precision) {
    TrainOptions options =
        options_for({parse_model_type(type), {.layers = 3, .hidden = hidden, .dropout = 0.3F}});
    options.precision = precision;
    options.prunes = false;
    return options;
  }
};

TEST_P(Joins, EachIsMadeWhereItSparesAPass) {
  const Outcome gcn = expect_the_same(data(7), options_of("gcn", 72, Precision::fp32));
  for (const char* step :
       {"pointwise + dropout + scale", "matmul + scale", "aggregate + bias + cross-entropy",
        "matmul + gate + dropout + scale + column sum"}) {
    EXPECT_TRUE(gcn.steps.contains(step)) << step;
  }
  const Outcome sage = expect_the_same(data(7), options_of("sage", 72, Precision::fp32));
  for (const char* step :
       {"matmul + matmul + bias + relu + dropout", "matmul + add + bias + cross-entropy",
        "matmul + matmul + gate + dropout + column sum"}) {
    EXPECT_TRUE(sage.steps.contains(step)) << step;
  }
}

TEST_P(Joins, AnyWidthClassesPrecisionAndRanksTrainAlike) {
  int turn = 0;
  for (const auto& [hidden, classes] :
       {std::pair{16, 2}, {41, 47}, {256, 64}, {300, 100}, {130, 140}}) {
    const Dataset graph = data(classes);
    for (const char* type : {"gcn", "sage", "gin"}) {
      SCOPED_TRACE(testing::Message() << type << ", " << hidden << ", " << classes);
      TrainOptions options =
          options_of(type, hidden, ++turn % 2 == 0 ? Precision::fp32 : Precision::bf16);
      options.tuning.chunk_length = 8;
      expect_the_same(graph, options, turn % 4 == 0 ? 2 : 1);
    }
  }
}

TEST_P(Joins, DenseBlocksAndPrunedRowsTakeThem) {
  for (const Precision precision : {Precision::fp32, Precision::bf16}) {
    TrainOptions options = options_of("gcn", 64, precision);
    options.tuning.blocks = Blocks::always;
    expect_the_same(data(41, 40), options);
    options.prunes = true;
    expect_the_same(data(41), options);
  }
}

TEST_P(Joins, EveryModelTrainsAlike) {
  const Dataset graph = data(5);
  for (const ModelType* type : built_in_models()) {
    SCOPED_TRACE(type->name);
    ModelRequest request{type, {.dropout = 0.2F}, true};
    request.input_map = request.output_map = true;
    expect_the_same(graph, options_for(request));
  }
}

VICINAL_ON_CPU_AND_GPU(Joins);

}  // namespace
}  // namespace vicinal::test
