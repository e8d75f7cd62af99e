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

Value batch_norm(const Layer& norm, Value x, Network& network) {
  const Value weight = norm.parameter("module.weight", {x.width()}, Init::ones);
  const Value bias = norm.parameter("module.bias", {x.width()}, Init::zeros);
  const Value running_mean = norm.buffer("module.running_mean", x.width(), 0);
  const Value running_variance = norm.buffer("module.running_var", x.width(), 1);
  if (!norm.is_training) {
    return (x - running_mean) * (weight * inverse_root(running_variance + norm_epsilon)) + bias;
  }
  // The variance has no slope in the mean. So the mean's gradient goes through a shift of zero, and
  // the backward pass needs one round of sums over the nodes, not two.
  const Value mean = norm.mean_over_nodes(x);
  const Value nodes = network.count_of_nodes(x);
  x = x - detach(mean);
  const Value variance = norm.mean_over_nodes(x * x);
  const Value scale = weight * inverse_root(variance + norm_epsilon);
  const Value shift = bias + (detach(mean) - mean) * scale;
  norm.update(running_mean, 0.9F * running_mean + 0.1F * mean);
  norm.update(running_variance,
              0.9F * running_variance + 0.1F * nodes / maximum(nodes - 1, 1) * variance);
  return x * scale + shift;
}

Value normalized(const Layer& norm, Value x, Network& network) {
  if (norm.model.norm == Norm::none) return x;
  return norm.model.norm == Norm::layer ? layer_norm(norm, x) : batch_norm(norm, x, network);
}

}  // namespace

Network::Network(const Architecture& architecture, const NetworkForm& form)
    : model(architecture), function(form.options) {
  validate(model);
  const Rows nodes = function.rows("nodes");
  graph = function.graph(nodes, nodes, form.is_weighted, form.coverage);
  features = function.input(Type::matrix(nodes, model.widths.front(), form.dtype), form.features);
  if (model.edge_features > 0) {
    edge_features = function.input(Type::matrix(graph.edges(), model.edge_features, form.dtype),
                                   InputKind::constant);
  }
  const auto constant = [&](const Type& type) { return function.input(type, InputKind::constant); };
  node_count = constant(Type::scalar());
  if (form.has_later_nodes) present = constant(Type::scalar(nodes));
  for (Index type = 0; model.node_types > 1 && type < model.node_types; ++type) {
    type_masks.push_back(constant(Type::scalar(nodes)));
  }
  if (model.type->relations == Relations::each) relations.resize(model.relation_targets.size());
  for (auto& [own, its_features] : relations) {
    own = function.graph(nodes, nodes, form.is_weighted, form.coverage);
    if (edge_features) {
      its_features = constant(Type::matrix(own.edges(), model.edge_features, form.dtype));
    }
  }
  if (model.type->relations == Relations::by_pairs) {
    const Rows rows = function.rows("pairs");
    pairs.graph = function.graph(rows, nodes);
    pairs.shares = constant(Type::scalar(pairs.graph.edges()));
    pairs.from_nodes = function.graph(nodes, rows);
    pairs.from_relations = function.graph(Rows::fixed(model.relations()), rows);
    pairs.features = function.input(
        Type::matrix(rows, model.relations() * features.width(), form.dtype), InputKind::factor);
  }
  const Rows read = form.coverage == Coverage::sample
                        ? seeds.emplace(function, nodes, form.sampled_hops, true).levels().front()
                        : nodes;
  items = model.level == Level::nodes
              ? read
              : function.rows(model.has_head() ? fmt::format("labelled {}s", noun_of(model.level))
                                               : "all nodes");
  const bool labels_edges = model.has_head() && model.level == Level::edges;
  for (int end = 0; model.level != Level::nodes && end < (labels_edges ? 2 : 1); ++end) {
    to_items.push_back(function.graph(read, items));
  }
  if (labels_edges && model.head_features > 0) {
    head_features = constant(Type::matrix(items, model.head_features, form.dtype));
  }
  if (form.takes_table_rows && features.is_factor()) name_table_rows();
}

void Network::name_table_rows() {
  for (const auto& [name, of_pairs] : tables_of(model)) {
    std::optional<Rows>& rows = of_pairs ? pair_feature_rows : feature_rows;
    if (!rows) {
      rows = {function.rows("named rows").symbol, (of_pairs ? pairs.features : features).width()};
    }
    table_rows_[name] = *rows;
  }
}

Value Network::declare(Parameter parameter, Type type) {
  const auto [place, is_new] = places_.try_emplace(parameter.name, parameters.size());
  if (is_new) {
    if (table_rows_.contains(parameter.name)) type.rows = table_rows_[parameter.name];
    parameter.value = function.input(type);
    return parameters.emplace_back(std::move(parameter)).value;
  }
  const Parameter& known = parameters[place->second];
  if (known.shape == parameter.shape) return known.value;
  throw InputError(fmt::format("the parameter '{}' is declared as {} and as {}", known.name,
                               to_string(known.shape), to_string(parameter.shape)));
}

Value Network::mean_over_nodes(Value x) {
  if (!seeds || x.is_constant()) {
    const Value mean = sum_ranks(sum_rows(present ? x * present : x)) / node_count;
    if (seeds) graph_means.push_back(mean);
    return mean;
  }
  return sum_ranks(sum_rows(x * mask_of_nodes(x))) / count_of_nodes(x);
}

Value Network::count_of_nodes(Value x) {
  return seeds ? sum_ranks(sum_rows(mask_of_nodes(x))) : node_count;
}

Value Network::mask_of_nodes(Value x) {
  const int last = seeds ? seeds->last_level() : 0;
  Value& mask = level_masks[last - hops_behind({x}, graph.targets())[x.id()]];
  if (!mask) mask = function.input(Type::scalar(graph.targets()), InputKind::constant);
  return mask;
}

Value Network::activated(Value x) const {
  return std::array{model.type->activation, relu, elu, gelu}.at(static_cast<int>(model.activation))(
      x);
}

Value Network::after_layer(const Layer& layer, Value x, Value y, const DropoutRate& rate) {
  const Index number = layer.number;
  y = activated(normalized(layer.named(fmt::format("norms.{}", number)), y, *this));
  if (model.residual && (number > 0 || model.input_map)) y = y + x;
  if (!model.feed_forward) return y;
  const Layer block = layer.named(fmt::format("feed_forward.{}", number));
  const Value inner = activated(
      block.linear("0", normalized(block.named(block.prefix_ + ".norm"), y, *this), y.width()));
  return y + block.linear("1", dropout(inner, rate), y.width());
}

Network::Outputs Network::forward(const std::optional<Noise>& noise) {
  const ModelType& type = *model.type;
  const Noise rates = noise.value_or(Noise());
  const auto rate_at = [&](Index place) {
    return DropoutRate{rates.dropout.rate, rates.dropout.key[place]};
  };
  Value first_output;
  const auto layer_at = [&](Index number) {
    Layer layer(*this, number, rate_at(number),
                {rates.attention_dropout, rates.dropout.key[-1 - number]});
    layer.first_output = first_output;
    layer.is_training = noise.has_value();
    return layer;
  };
  const auto apply = [&](const Layer& layer, Value x) {
    const Value y = layer.over_relations(dropout(x, rate_at(layer.number)));
    if (y.extent() != Extent::column || y.rows() != graph.targets() || y.width() != layer.width) {
      refuse(fmt::format("layer {} of {}", layer.number, type.name),
             fmt::format("to give a row of {} for each node", layer.width), {y});
    }
    return cast(split_heads(y, 1), features.dtype());
  };
  const auto finished = [&](const Layer& layer, Value rows) {
    return type.after_last != nullptr && layer.is_last() ? type.after_last(layer, rows) : rows;
  };
  Value x = features;
  if (model.input_map) x = layer_at(0).named("maps").linear("input", x, model.widths[1]);
  std::vector<Value> hidden;
  Outputs outputs;
  for (Index number = 0; number < model.layers(); ++number) {
    const Layer layer = layer_at(number);
    if (layer.is_last() && type.before_last != nullptr) x = type.before_last(layer, x);
    const Value y = finished(layer, apply(layer, x));
    if (layer.is_last() && !model.output_map) {
      outputs.logits = cast(y, DType::float32);
      if (model.widths.size() > 2) outputs.embeddings = cast(finished(layer, x), DType::float32);
      break;
    }
    x = after_layer(layer, x, y, rate_at(2 * most_layers + number));
    if (number == 0) first_output = x;
    hidden.push_back(x);
  }
  const Layer last = layer_at(model.layers() - 1);
  if (model.output_map) {
    if (!model.jump) hidden = {x};
    outputs = mapped(last, hidden, rate_at(4 * most_layers));
  } else if (seeds) {
    outputs = {(*seeds)(outputs.logits), {}};
  }
  return model.decoder == Decoder::none ? outputs : for_links(last, outputs.logits);
}

Network::Outputs Network::for_links(const Layer& last, Value embeddings) const {
  Outputs outputs{picked(to_items.front(), embeddings), embeddings};
  if (model.decoder == Decoder::distmult) {
    outputs.relation_vectors = last.named("decoder").stack(
        "rel_emb", {model.link_relations, model.widths.back()}, Init::ones);
  }
  return outputs;
}

Network::Outputs Network::mapped(const Layer& last, std::vector<Value> parts,
                                 const DropoutRate& rate) {
  if (seeds) parts = (*seeds)(parts);
  const Layer maps = last.named("maps");
  std::vector<Value> read;
  for (const Value part : parts) {
    if (!model.has_head()) {
      read.push_back(dropout(part, {rate.rate, rate.key[std::ssize(read)]}));
    } else if (model.level == Level::graphs) {
      read.push_back(segment_reduce(to_items[0], at_source(to_items[0], part), model.pooling));
    } else {
      const Value source = picked(to_items[0], part);
      const Value target = picked(to_items[1], part);
      read.insert(read.end(), {source, target, source * target});
    }
  }
  Value x = concat(read);
  if (model.has_head()) {
    x = maps.linear("head", x, last.width);
    if (head_features) x = x + maps.linear("edge", head_features, last.width, {.bias = false});
    x = dropout(activated(x), rate);
  }
  return {cast(maps.linear("output", x, model.widths.back()), DType::float32),
          cast(model.level == Level::graphs ? read.back() : parts.back(), DType::float32)};
}

}  // namespace vicinal::nn
