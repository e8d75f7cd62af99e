// A step waits for all that it needs, so any order that keeps those waits gives the same bits.
#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/graph/generate.hpp"

namespace vicinal::test {
namespace {

using Overlap = OnDevice;

/// Always takes the last step that is ready, and gives how many went ahead of an earlier one.
Index run_eagerly(const std::vector<Executable::Step>& steps) {
  std::vector<bool> is_done(steps.size());
  const auto has_run = [&](Index place) { return is_done[place]; };
  Index early = 0;
  for (std::size_t count = 0; count < steps.size(); ++count) {
    Index next = std::ssize(steps) - 1;
    while (has_run(next) || !std::ranges::all_of(steps[next].after, has_run)) --next;
    early += std::count(is_done.begin(), is_done.begin() + next, false) > 0 ? 1 : 0;
    steps[next].work();
    is_done[next] = true;
  }
  return early;
}

TEST_P(Overlap, StepsInTheMostHurriedOrderTrainToTheSameBits) {
  const Dataset data = generate_dataset({"small", 300, 2000, 40, 0.8, 8, 4}, 0);
  for (int number = 0; const ModelType* type : built_in_models()) {
    SCOPED_TRACE(type->name);
    ModelRequest request{type, {.layers = 3, .dropout = 0.2F}, true, static_cast<Norm>(number % 3)};
    request.input_map = request.output_map = true;
    TrainOptions options = options_for(request);
    options.precision = number++ % 2 == 0 ? Precision::fp32 : Precision::fp16;
    const Trainer captured(context(), data, options);
    const Trainer hurried(context(), data, options);
    for (int epoch = 0; epoch < 2; ++epoch) {
      captured.learner().training().run();
      EXPECT_GT(run_eagerly(hurried.learner().training().steps()), 0);
    }
    const Weights expected = captured.state().weights;
    for (const auto& [name, weight] : hurried.state().weights) {
      EXPECT_TRUE(
          std::ranges::equal(weight.span<const float>(), expected.at(name).span<const float>()))
          << name;
    }
  }
}

TEST_P(Overlap, ScoringTakesNoLargeArenaOfItsOwn) {
  const Dataset data = generate_dataset({"wide", 40'000, 80'000, 100, 0.8, 8, 4}, 0);
  for (const Index hidden : {32, 64, 128, 256, 512}) {
    const Trainer trainer(context(), data, {.layers = 3, .hidden = hidden});
    const Learner& learner = trainer.learner();
    const Storage& arena = learner.scoring().arena();
    const bool shares = arena.data == learner.training().arena().data;
    EXPECT_LE(shares ? 0 : arena.bytes, context().capacity_bytes(1) / 512) << hidden;
  }
}

TEST_P(Overlap, AGpuWithRoomScoresFromFeaturesThatItHasSummedOnce) {
  const Dataset data = generate_dataset({"small", 300, 2000, 40, 0.8, 8, 4}, 0);
  const Trainer trainer(context(), data, {.layers = 3, .prunes = false});
  const auto is_sum = [](const Executable::Step& step) {
    return step.name.starts_with("aggregate");
  };
  EXPECT_EQ(std::ranges::count_if(trainer.learner().scoring().steps(), is_sum),
            context().on_gpu() ? 2 : 3);
}

VICINAL_ON_CPU_AND_GPU(Overlap);

}  // namespace
}  // namespace vicinal::test
