#include "vicinal/nn/network.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/compile/fusion.hpp"
#include "vicinal/compile/program.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::nn {
namespace {

constexpr float norm_epsilon = 1e-5F;

Value layer_norm(const Layer& norm, Value x) {
  const float fraction = 1 / static_cast<float>(x.width());
  const Value weight = norm.parameter("weight", {x.width()}, Init::ones);
  x = x - sum_channels(x) * fraction;
  x = x * inverse_root(dot(x, x) * fraction + norm_epsilon);
  return x * weight + norm.parameter("bias", {x.width()}, Init::zeros);
}

Value batch_norm(const Layer& norm, Value x, Value nodes) {
  const Value weight = norm.parameter("module.weight", {x.width()}, Init::ones);
  const Value bias = norm.parameter("module.bias", {x.width()}, Init::zeros);
  const Value running_mean = norm.buffer("module.running_mean", x.width(), 0);
  const Value running_variance = norm.buffer("module.running_var", x.width(), 1);
  const Value mean = norm.is_training ? norm.mean_over_nodes(x) : running_mean;
  x = x - mean;
  const Value variance = norm.is_training ? norm.mean_over_nodes(x * x) : running_variance;
  norm.update(running_mean, 0.9F * running_mean + 0.1F * mean);
  norm.update(running_variance,
              0.9F * running_variance + 0.1F * nodes / maximum(nodes - 1, 1) * variance);
  return x * (weight * inverse_root(variance + norm_epsilon)) + bias;
}

/// The nodes behind a model's logits, if its features are of that kind.
struct Probe {
  Probe(const Architecture& model, InputKind features)
      : network(model, {.features = features, .is_weighted = true}),
        logits(network.forward().logits),
        nodes(nodes_behind({logits})) {}

  Network network;
  Value logits;
  std::vector<const Node*> nodes;
};

bool passes_rows(const Node& node) {
  return (node.as<Spmm>() != nullptr || is_edge_sink(node)) &&
         node.outputs.front().extent() == Extent::column;
}

}  // namespace

Network::Network(const Architecture& architecture, const NetworkForm& form)
    : model(architecture), function(form.options) {
  validate(model);
  const Rows nodes = function.rows("nodes");
  graph = function.graph(nodes, nodes, form.is_weighted);
  features = function.input(Type::matrix(nodes, model.widths.front(), form.dtype), form.features);
  if (model.edge_features > 0) {
    edge_features = function.input(Type::matrix(graph.edges(), model.edge_features, form.dtype),
                                   InputKind::constant);
  }
  node_count = function.input(Type::scalar(), InputKind::constant);
}

Value Network::declare(Parameter parameter, const Type& type) {
  const auto [place, is_new] = places_.try_emplace(parameter.name, parameters.size());
  if (is_new) {
    parameter.value = function.input(type);
    return parameters.emplace_back(std::move(parameter)).value;
  }
  const Parameter& known = parameters[place->second];
  if (known.shape == parameter.shape) return known.value;
  throw InputError(fmt::format("the parameter '{}' is declared as {} and as {}", known.name,
                               to_string(known.shape), to_string(parameter.shape)));
}

Network::Outputs Network::forward(const std::optional<Noise>& noise) {
  const ModelType& type = *model.type;
  const Noise rates = noise.value_or(Noise());
  Value first_output;
  const auto layer_at = [&](Index number) {
    Layer layer(*this, number, {rates.attention_dropout, rates.dropout.key[-1 - number]});
    layer.first_output = first_output;
    layer.is_training = noise.has_value();
    return layer;
  };
  const auto apply = [&](const Layer& layer, Value x) {
    const Value y =
        type.layer(layer, dropout(x, {rates.dropout.rate, rates.dropout.key[layer.number]}));
    if (y.extent() != Extent::column || y.rows() != graph.targets() || y.width() != layer.width) {
      refuse(fmt::format("layer {} of {}", layer.number, type.name),
             fmt::format("to give a row of {} for each node", layer.width), {y});
    }
    return cast(split_heads(y, 1), features.dtype());
  };

  const Index last = model.layers() - 1;
  Value x = features;
  for (Index number = 0; number < last; ++number) {
    const Layer layer = layer_at(number);
    const Layer norm = layer.named(fmt::format("norms.{}", number));
    Value y = apply(layer, x);
    if (model.norm == Norm::layer) y = layer_norm(norm, y);
    if (model.norm == Norm::batch) y = batch_norm(norm, y, node_count);
    y = type.activation(y);
    x = model.residual && number > 0 ? y + x : y;
    if (number == 0) first_output = x;
  }
  const Layer layer = layer_at(last);
  if (type.before_last != nullptr) x = type.before_last(layer, x);
  const auto finished = [&](Value rows) {
    return cast(type.after_last != nullptr ? type.after_last(layer, rows) : rows, DType::float32);
  };
  const Value logits = finished(apply(layer, x));
  return {logits, last > 0 ? finished(x) : Value()};
}

std::vector<Parameter> parameters_of(const Architecture& model) {
  std::vector<Parameter> all = Probe(model, InputKind::variable).network.parameters;
  for (Parameter& parameter : all) parameter.value = {};
  return all;
}

ModelTraits traits_of(const Architecture& model) {
  Architecture with_edges = model;
  with_edges.edge_features = std::max<Index>(model.edge_features, 1);
  ModelTraits traits;
  const Probe given(with_edges, InputKind::variable);
  traits.reads_edge_features =
      std::ranges::count(given.nodes, &given.network.edge_features.producer()) > 0;
  // A layer may need them.
  const Architecture& built =
      attempt([&] { Probe(model, InputKind::variable); }) ? with_edges : model;
  const Probe plain(built, InputKind::variable);
  for (const Node* node : plain.nodes) {
    const Value output = node->outputs.front();
    const auto* spmm = node->as<Spmm>();
    if (passes_rows(*node)) traits.widest_message = std::max(traits.widest_message, output.width());
    traits.has_spmm |= spmm != nullptr;
    traits.has_regions |= is_edge_sink(*node);
    traits.reads_edge_weights |=
        node->as<EdgeWeight>() != nullptr || (spmm != nullptr && spmm->factors.is_weighted);
  }
  const Probe sparse(built, InputKind::factor);
  traits.takes_sparse_features = is_only_multiplied(sparse.network.features, {sparse.logits});
  const Probe constant(built, InputKind::constant);
  traits.hops_before_weights = std::ranges::count_if(constant.nodes, [](const Node* node) {
    return passes_rows(*node) && node->outputs.front().is_constant();
  });
  return traits;
}

}  // namespace vicinal::nn
