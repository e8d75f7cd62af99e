// Where memory is short, steps run again in place of keeping their values, to the same bits.
#include "tests/support/checks.hpp"
#include "tests/support/ranks.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/graph/generate.hpp"

namespace vicinal::test {
namespace {

struct Footprint {
  std::vector<float> losses;
  Index arena_bytes = 0;
  Index peak_bytes = 0;
  Index steps = 0;
  Index recomputed_steps = 0;
  Index all_reduces = 0;
};

class ShortOfMemory : public OnRanks {
 protected:
  /// The last rank has that limit.
  Footprint train(const ModelRequest& request, int ranks, Precision precision,
                  Index limit = Index{1} << 28) {
    TrainOptions options = options_for(request);
    options.precision = precision;
    options.stream_features = false;
    Footprint found;
    on_shards(data_.graph, ranks, [&](const GraphShard& graph) {
      const bool is_last = graph.communicator().rank() == ranks - 1;
      if (is_last) graph.context().limit_memory(limit);
      Trainer trainer(shard_of(graph, data_), options);
      const Executable& epoch = trainer.learner().training();
      Footprint own{
          {}, epoch.arena().bytes, 0, std::ssize(epoch.steps()), epoch.recomputed_steps()};
      for (const Executable::Step& step : epoch.steps()) {
        own.all_reduces += step.name.starts_with("all-reduce") ? 1 : 0;
      }
      for (int i = 0; i < 3; ++i) own.losses.push_back(trainer.run_epoch().loss);
      own.peak_bytes = graph.context().memory().peak_bytes;
      if (is_last) found = own;
    });
    return found;
  }

 private:
  Dataset data_ = generate_dataset({"deep", 4000, 16'000, 100, 0.8, 8, 4}, 0);
};

ModelRequest deep(const char* type, Norm norm) {
  ModelRequest request{parse_model_type(type), {.layers = 12, .dropout = 0.2F}, true, norm};
  request.settings.hidden = request.type->defaults.heads ? 4 : 32;
  request.input_map = request.output_map = true;
  return request;
}

TEST_P(ShortOfMemory, ADeepModelTrainsToTheSameBitsInHalfItsArena) {
  for (const auto& [type, norm, ranks, precision] :
       {std::tuple("gcn", Norm::layer, 1, Precision::fp32),
        {"sage", Norm::batch, 3, Precision::fp32},
        {"gat", Norm::none, 1, Precision::fp16},
        {"gatedgcn", Norm::batch, 2, Precision::bf16}}) {
    SCOPED_TRACE(type);
    const Footprint roomy = train(deep(type, norm), ranks, precision);
    const Index limit = roomy.peak_bytes - roomy.arena_bytes / 2;
    const Footprint tight = train(deep(type, norm), ranks, precision, limit);
    EXPECT_EQ(roomy.recomputed_steps, 0);
    EXPECT_EQ(tight.losses, roomy.losses);
    EXPECT_LE(tight.peak_bytes, limit);
    EXPECT_LT(tight.recomputed_steps, roomy.steps / 2);
    EXPECT_EQ(tight.all_reduces, roomy.all_reduces);
  }
}

TEST_P(ShortOfMemory, NothingRunsAgainWhereThatWouldNotHelp) {
  const Footprint roomy = train({}, 1, Precision::fp32);
  const Index limit = roomy.peak_bytes - roomy.arena_bytes + 1000;
  if (context().on_gpu()) {
    EXPECT_THROW(train({}, 1, Precision::fp32, limit), MemoryError);
  } else {
    EXPECT_EQ(train({}, 1, Precision::fp32, limit).recomputed_steps, 0);
  }
}

VICINAL_ON_CPU_AND_GPU(ShortOfMemory);

}  // namespace
}  // namespace vicinal::test
