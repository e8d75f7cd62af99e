// What needs the CUDA toolkit, but no GPU.
#include <array>
#include <cstdlib>
#include <set>

#include "tests/support/files.hpp"
#include "tests/support/messages.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/runtime/gpu_regions.hpp"

namespace vicinal::test {
namespace {

std::vector<ir::Region> regions_of(const std::vector<ir::Value>& outputs) {
  const ir::Program program(outputs);
  std::vector<ir::Region> regions;
  for (const ir::Step& step : program.steps()) {
    if (const auto* fused = step.as<ir::Fused>()) regions.push_back(fused->region);
  }
  return regions;
}

ModelRequest random_request(const ModelType& type, RandomKey key) {
  const auto coin = [&](int toss) { return key[toss].below(2) == 0; };
  ModelRequest request{
      &type, {.layers = type.least_layers + key[0].below(6), .dropout = coin(1) ? 0.3F : 0}};
  if (coin(19)) {
    request.level = static_cast<Level>(key[20].below(3));
    request.decoder = static_cast<Decoder>(request.level == Level::edges ? key[21].below(3) : 0);
  }
  if (request.settings.layers > 1) {
    request.settings.hidden = 1 + key[2].below(40);
    request.norm = static_cast<Norm>(key[3].below(3));
    if (type.defaults.heads) request.settings.heads = 1 + key[4].below(4);
  }
  request.residual = request.settings.layers > 2 && coin(5);
  if (type.defaults.hops) request.settings.hops = 1 + key[6].below(11);
  if (type.defaults.aggregator) {
    request.settings.aggregator = static_cast<Reduce>(key[7].below(4));
  }
  return request;
}

using GpuSource = WithFiles;

TEST_F(GpuSource, RandomMessageFunctionsCompileFromTuringToBlackwell) {
  setenv("XDG_CACHE_HOME", folder().c_str(), 1);
  Context context(Device::cpu());
  std::set<std::string> sources;
  for (int seed = 0; seed < 7; ++seed) {
    Workbench bench({context, random_graph({.nodes = 5, .edges = 9}, 1)});
    for (const ir::Region& region :
         regions_of(build(bench, {}, random_message_function(seed, false)))) {
      if (region.is_on_edges || sources.empty()) sources.insert(whole_source(region));
    }
  }
  constexpr std::array architectures{75, 80, 86, 89, 90, 100, 120};
  ASSERT_GE(sources.size(), 2 * architectures.size());
  const std::vector all(sources.begin(), sources.end());
  parallel_attempts(std::ssize(all), 1, [&](Index i, Index /*end*/) {
    EXPECT_TRUE(
        compile_for_gpu(all[i], architectures.at(i % architectures.size())).starts_with("\177ELF"));
  });
  // A GPU of the future.
  EXPECT_NE(compile_for_gpu(all.front(), 990).find(".target sm_"), std::string::npos);
  unsetenv("XDG_CACHE_HOME");
}

TEST_F(GpuSource, BuiltInModelsNeedNoCompiler) {
  for (int seed = 0; seed < 1500; ++seed) {
    const RandomKey key(seed);
    const auto coin = [&](int toss) { return key[toss].below(2) == 0; };
    const ModelType& type = *built_in_models()[seed % built_in_models().size()];
    const TrainOptions options = options_for(random_request(type, key));
    const Architecture model =
        architecture_of(options, 1 + key[8].below(60), 1 + key[9].below(40), key[10].below(3));
    const bool is_sparse = coin(11) && nn::traits_of(model).takes_sparse_features;
    nn::Network network(model, {.dtype = float_types.at(key[12].below(3)),
                                .features = is_sparse  ? ir::InputKind::factor
                                            : coin(13) ? ir::InputKind::constant
                                                       : ir::InputKind::variable,
                                .is_weighted = coin(14),
                                .options = {.is_distributed = coin(15)}});
    nn::TrainingForm form = training_form(options, static_cast<Task>(key[16].below(3)));
    form.links.loss = static_cast<LinkLoss>(key[22].below(2));
    if (model.level == Level::nodes && coin(17)) form.training_hops = key[30].below(4);
    if (form.training_hops && coin(31)) form.scoring_hops = key[32].below(*form.training_hops + 1);
    form.weighs_rows = form.loss == LossKind::cross_entropy && coin(18);
    const nn::Training training(network, form);
    for (const auto& outputs : {training.epoch, training.scoring, {network.forward().logits}}) {
      for (const ir::Region& region : regions_of(outputs)) {
        ASSERT_NE(find_prebuilt(region), nullptr) << type.name << ", seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace vicinal::test
