#include "vicinal/nn/layer.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ir/segments.hpp"
#include "vicinal/ir/training.hpp"
#include "vicinal/nn/network.hpp"

namespace vicinal::nn {
namespace {

Type type_for(const std::string& name, const Shape& shape) {
  if (shape.size() == 1) return Type::matrix({}, shape[0]);
  if (shape.size() == 2) return Type::matrix(Rows::fixed(shape[1]), shape[0]);
  if (shape.size() == 3 && shape[0] == 1) return {DType::float32, {}, shape[1], shape[2]};
  throw InputError(
      fmt::format("the parameter '{}' is {}; make it a vector, a matrix, or [1, heads, channels]",
                  name, to_string(shape)));
}

double bound_of(const Shape& shape, Init init) {
  if (init == Init::fan_in) return 1 / std::sqrt(static_cast<double>(shape.back()));
  const Index fans = shape.back() + (shape.size() > 1 ? shape[shape.size() - 2] : 1);
  return init == Init::glorot ? std::sqrt(6 / static_cast<double>(fans)) : 0;
}

}  // namespace

Layer::Layer(Network& network, Index its_number, DropoutRate input_dropout,
             DropoutRate attention_dropout)
    : graph(network.graph),
      edge_features(network.edge_features),
      model(network.model),
      number(its_number),
      width(model.widths[number + (model.input_map ? 2 : 1)]),
      heads(gives_logits() ? 1 : model.heads),
      network_(&network),
      prefix_(fmt::format("convs.{}", number)),
      input_dropout_(input_dropout),
      attention_dropout_(attention_dropout) {}

Layer Layer::named(std::string prefix) const {
  Layer other = *this;
  other.prefix_ = std::move(prefix);
  return other;
}

Value Layer::parameter(const std::string& name, const Shape& shape, Init init) const {
  const Type type = type_for(name, shape);
  return network_->declare(
      {full_name(name), shape, bound_of(shape, init), init == Init::ones ? 1.0F : 0.0F}, type);
}

Value Layer::stack(const std::string& name, const Shape& shape, Init init) const {
  const Index rows = std::accumulate(shape.begin(), shape.end() - 1, Index{1}, std::multiplies());
  return network_->declare({.name = full_name(name),
                            .shape = shape,
                            .bound = bound_of(shape, init),
                            .center = init == Init::ones ? 1.0F : 0.0F,
                            .is_stack = true},
                           Type::matrix(Rows::fixed(rows), shape.back()));
}

Value Layer::linear(const std::string& name, Value x, Index out,
                    const LinearOptions& options) const {
  const std::string start = name + ".";
  const Shape shape{out, x.width()};
  const Value product = matmul(x, parameter(start + "weight", shape, options.init));
  if (!options.bias) return product;
  return product +
         network_->declare({full_name(start + "bias"), {out}, bound_of(shape, Init::fan_in)},
                           Type::matrix({}, out));
}

Value Layer::scalar(const std::string& name, float start, bool is_trained) const {
  return network_->declare({full_name(name), {1}, 0, start, is_trained}, Type::scalar());
}

Value Layer::buffer(const std::string& name, Index size, float start) const {
  return network_->declare({full_name(name), {size}, 0, start, false}, Type::matrix({}, size));
}

void Layer::setting(const std::string& name, float value) const {
  network_->declare({full_name(name), {1}, 0, value, false, true}, Type::scalar());
}

void Layer::update(Value buffer, Value value) const {
  if (is_training) network_->updates.push_back(assign(buffer, value));
}

Value Layer::drop_attention(Value weights) const {
  return dropout(weights, attention_dropout_);
}

Value Layer::mean_over_nodes(Value x) const {
  return network_->mean_over_nodes(x);
}

Value picked(GraphRef picker, Value rows) {
  return rows.rows().is_one() ? rows : spmm(picker, End::target, Join::sum, rows, {});
}

Value linear_layer(const Layer& layer, Value x) {
  return layer.named("lins").linear(std::to_string(layer.number), x, layer.width);
}

Value gcn_norm(GraphRef graph) {
  const Value scales = inverse_root(weighted_degree(graph));
  return at_source(graph, scales) * at_target(graph, scales) * edge_weight(graph);
}

Value gcn_propagate(GraphRef graph, Value x) {
  return segment_sum(graph, at_source(graph, x) * gcn_norm(graph));
}

Value segment_reduce(GraphRef graph, Value messages, Reduce reduce) {
  if (reduce == Reduce::mean) return segment_mean(graph, messages);
  if (reduce == Reduce::max) return segment_max(graph, messages);
  return reduce == Reduce::min ? segment_min(graph, messages) : segment_sum(graph, messages);
}

}  // namespace vicinal::nn
