// A step of the build: compiles every built-in model under the options that change its regions, and
// writes their kernels as CUDA files. So these models need no compiler at run time.
//   prebuild FIRST.cu SECOND.cu
#include <array>
#include <fstream>
#include <iostream>
#include <set>

#include <fmt/format.h>

#include "vicinal/compile/cuda_source.hpp"
#include "vicinal/compile/program.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/nn/operators.hpp"
#include "vicinal/nn/training.hpp"

namespace vicinal::nn {
namespace {

constexpr std::array activation_types{DType::float32, DType::bfloat16, DType::float16};

/// Makes choices at random, the same in every build.
class Dice {
 public:
  explicit Dice(Index seed) : key_(seed) {}

  Index between(Index least, Index most) { return least + key_[throws_++].below(most - least + 1); }
  bool coin() { return between(0, 1) == 0; }

 private:
  RandomKey key_;
  Index throws_ = 0;
};

class Bodies {
 public:
  void add(const std::vector<Value>& outputs) {
    const Program program(outputs);
    for (const Step& step : program.steps()) {
      if (const auto* fused = step.as<Fused>()) all.insert(cuda_body(fused->region));
    }
  }

  std::set<std::string> all;
};

/// Widths matter only by their order.
Architecture some_model(Dice& dice, const ModelType& type, bool reads_edges) {
  Architecture model{.type = &type, .input_map = type.has_maps, .output_map = type.has_maps};
  const Hyperparameters& has = type.defaults;
  model.widths.assign(dice.between(type.least_layers, 7) + type.added_layers + 1, 8);
  model.widths.front() = 4 * dice.between(1, 3);
  model.widths.back() = 4 * dice.between(1, 3);
  if (has.heads) model.heads = dice.between(1, 2);
  if (has.hops) model.hops = dice.between(1, dice.coin() ? 3 : 10);
  if (has.aggregator) model.aggregator = static_cast<Reduce>(dice.between(0, 3));
  if (model.layers() > 1) model.norm = static_cast<Norm>(dice.between(0, 2));
  model.residual = model.layers() > 2 && dice.coin();
  model.edge_features = reads_edges && dice.coin() ? 3 : 0;
  return model;
}

/// Heads, decoders and types.
void vary(Dice& dice, Architecture& model) {
  model.level = static_cast<Level>(dice.between(0, 2));
  if (model.level == Level::edges && dice.coin()) {
    model.decoder = dice.coin() ? Decoder::dot : Decoder::distmult;
    model.link_relations = 2;
    model.widths.back() = 8;
  }
  if (model.level == Level::edges && model.has_head()) model.head_features = dice.between(0, 1) * 3;
  if (model.level == Level::graphs) model.pooling = static_cast<Reduce>(dice.between(0, 2));
  model.input_map = model.input_map || (model.level == Level::edges && dice.coin());
  model.output_map = model.output_map || model.has_head();
  if (model.type->relations == Relations::by_pairs && dice.coin()) {
    model.node_types = dice.between(1, 2);
    model.relation_targets = {0, model.node_types - 1};
  }
}

std::optional<int> some_hops(Dice& dice, const Architecture& model) {
  if (model.level != Level::nodes || dice.coin()) return std::nullopt;
  return dice.between(0, Pruning::most_hops);
}

/// A region depends on few of the options at once, so a sample of their combinations finds all.
void add_model(Bodies& bodies, const ModelType& type) {
  const Index samples = type.defaults.hops ? 2300 : 1150;
  const bool reads_edges = traits_of({.type = &type, .widths = {2, 2, 2, 2}}).reads_edge_features;
  for (Index sample = 0; sample < samples; ++sample) {
    Dice dice(sample);
    Architecture model = some_model(dice, type, reads_edges);
    if (sample % 5 >= 3) vary(dice, model);
    model.widths.insert(model.widths.begin() + 1, int{model.input_map} + int{model.output_map}, 8);
    const float rate = dice.coin() ? 0.5F : 0;
    const bool is_sparse = dice.between(0, 3) == 0 && traits_of(model).takes_sparse_features;
    const InputKind dense = dice.coin() ? InputKind::constant : InputKind::variable;
    Network network(model, {.dtype = activation_types.at(dice.between(0, 2)),
                            .features = is_sparse ? InputKind::factor : dense,
                            .is_weighted = dice.coin(),
                            .options = {.is_distributed = dice.coin()}});
    const Training training(
        network, {.loss = dice.coin() ? LossKind::cross_entropy : LossKind::squared,
                  .noise = {{rate}, type.defaults.heads && dice.coin() ? 0.5F : 0},
                  .training_hops = some_hops(dice, model),
                  .scoring_hops = some_hops(dice, model),
                  .weighs_rows = dice.coin(),
                  .links = {static_cast<LinkLoss>(dice.between(0, 1)), dice.between(1, 2)}});
    bodies.add(training.epoch);
    bodies.add(training.scoring);
    const auto [logits, embeddings, vectors] = network.forward();
    bodies.add({embeddings && dice.coin() ? embeddings : logits});
  }
}

/// As an exported GAT has it.
void add_attention(Bodies& bodies) {
  for (const DType dtype : activation_types) {
    Function function({.pads_rows = false});
    const Rows sources = function.rows("sources");
    const GraphRef graph = function.graph(sources, function.rows("targets"));
    const Value values = function.input({dtype, sources, 2, 4});
    const Value of_sources = function.input(Type::per_head(sources, 2));
    const Value of_targets = function.input(Type::per_head(graph.targets(), 2));
    bodies.add({additive_attention(graph, values, of_sources, of_targets, 0.2F)});
  }
}

void add_aggregations(Bodies& bodies) {
  Function function;
  const Rows nodes = function.rows("nodes");
  const Value rows = function.input(Type::matrix(nodes, 8));
  for (const Reduce reduce : {Reduce::mean, Reduce::gcn}) {
    bodies.add({aggregate(function.graph(nodes, nodes), rows, reduce)});
  }
}

void write_part(const char* path, std::size_t part, const std::set<std::string>& bodies) {
  std::string kernels;
  std::string table;
  for (std::size_t number = 0; const std::string& body : bodies) {
    if (number++ % 2 != part) continue;
    kernels += fmt::format("namespace k{} {{\n{}VICINAL_REGION_KERNEL(fused)\n}}\n", number, body);
    table += fmt::format("      {{{}U, reinterpret_cast<const void*>(region::k{}::fused)}},\n",
                         std::hash<std::string>()(body), number);
  }
  std::ofstream file(path);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file << fmt::format(
      "#include \"vicinal/kernels/region/skeleton.cuh\"\n#include "
      "\"vicinal/runtime/prebuilt.hpp\"\n"
      "namespace vicinal::region {{\n{}}}\nnamespace vicinal {{\ntemplate <>\n"
      "std::span<const PrebuiltKernel> prebuilt_kernels<{}>() {{\n"
      "  static const PrebuiltKernel all[] = {{\n{}  }};\n  return all;\n}}\n}}\n",
      kernels, part, table);
  file.close();
}

}  // namespace
}  // namespace vicinal::nn

int main(int count, char** arguments) try {
  using namespace vicinal;  // NOLINT(*-using-namespace)
  nn::Bodies bodies;
  std::vector<nn::Bodies> of_models(built_in_models().size());
  parallel_attempts(std::ssize(of_models), 1, [&](Index i, Index /*end*/) {
    nn::add_model(of_models[i], *built_in_models()[i]);
  });
  for (nn::Bodies& own : of_models) bodies.all.merge(own.all);
  nn::add_attention(bodies);
  nn::add_aggregations(bodies);
  for (int part = 0; part + 1 < count; ++part) {
    nn::write_part(arguments[part + 1], part, bodies.all);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
