#include "vicinal/gnn/gcn.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

std::string weight_name(Index layer) {
  return fmt::format("convs.{}.lin.weight", layer);
}

std::string bias_name(Index layer) {
  return fmt::format("convs.{}.bias", layer);
}

Tensor transposed(const Tensor& tensor) {
  const ConstMatrix from = tensor.matrix();
  Tensor result = Tensor::host(DType::float32, {from.columns, from.rows});
  const Matrix to = result.matrix();
  parallel_for(to.rows, rows_per_block(to.columns), [&](Index row) {
    for (Index column = 0; column < to.columns; ++column) {
      to.row(row)[column] = from.row(column)[row];
    }
  });
  return result;
}

Tensor glorot(Index inputs, Index outputs, RandomKey key) {
  Tensor weight = Tensor::host(DType::float32, {inputs, outputs});
  const double bound = std::sqrt(6.0 / static_cast<double>(inputs + outputs));
  auto* values = weight.data<float>();
  parallel_for(weight.size(), rows_per_block(1), [&](Index i) {
    values[i] = static_cast<float>(bound * (2 * key[i].uniform() - 1));
  });
  return weight;
}

/// A copy that the caller's tensor does not share, even on the CPU.
Tensor own_copy(Context& context, const Tensor& tensor) {
  Tensor copy = context.zeros(DType::float32, tensor.shape());
  context.copy(copy, tensor);
  return copy;
}

Tensor find(const Weights& weights, const std::string& name) {
  const auto found = weights.find(name);
  if (found == weights.end()) {
    throw InputError(
        fmt::format("it has no tensor '{}', so it is not a GCN as PyG names one", name));
  }
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(found->second.span<const float>(), is_finite)) {
    throw InputError(fmt::format("'{}' holds a value that is not finite; train again", name));
  }
  return found->second;
}

}  // namespace

Gcn::Gcn(Context& context, const std::vector<Index>& widths, std::uint64_t seed)
    : context_(&context) {
  if (widths.size() < 2 || std::ranges::min(widths) < 1) {
    throw InputError("a GCN needs at least one layer, and every width must be at least 1");
  }
  const RandomKey key = random_key(seed, RandomUse::weights);
  for (Index layer = 0; layer + 1 < std::ssize(widths); ++layer) {
    parameters_.push_back(own_copy(context, glorot(widths[layer], widths[layer + 1], key[layer])));
    parameters_.push_back(context.zeros(DType::float32, {1, widths[layer + 1]}));
  }
}

Gcn::Gcn(Context& context, const Weights& weights) : context_(&context) {
  std::set<std::string> used;
  for (Index layer = 0; layer == 0 || weights.contains(weight_name(layer)); ++layer) {
    const Tensor weight = find(weights, weight_name(layer));
    const Tensor bias = find(weights, bias_name(layer));
    const Shape wanted{bias.size(), layer == 0 ? weight.columns() : width(layer)};
    if (weight.shape() != wanted || bias.rank() != 1 || weight.size() == 0) {
      throw InputError(
          fmt::format("layer {} has a weight of {} and a bias of {}, which do not fit "
                      "each other and the layer before",
                      layer, to_string(weight.shape()), to_string(bias.shape())));
    }
    parameters_.push_back(own_copy(context, transposed(weight)));
    parameters_.push_back(own_copy(context, bias.reshape({1, bias.size()})));
    used.insert({weight_name(layer), bias_name(layer)});
  }
  for (const auto& [name, tensor] : weights) {
    if (used.contains(name)) continue;
    throw InputError(fmt::format("it has a tensor {}, which is no part of a GCN", quote(name)));
  }
}

Index Gcn::width(Index i) const {
  return i == layers() ? parameters_.back().columns() : parameters_.at(2 * i).rows();
}

std::vector<Index> Gcn::widths() const {
  std::vector<Index> all(layers() + 1);
  for (Index i = 0; i <= layers(); ++i) all[i] = width(i);
  return all;
}

Weights Gcn::to_weights(const std::vector<Tensor>& tensors) const {
  Weights weights;
  for (Index layer = 0; layer < layers(); ++layer) {
    weights[weight_name(layer)] = transposed(context_->download(tensors.at(2 * layer)));
    weights[bias_name(layer)] =
        context_->download(tensors.at(2 * layer + 1)).reshape({width(layer + 1)});
  }
  return weights;
}

Gcn::Pass Gcn::forward(const std::shared_ptr<const AggregatePlan>& plan, Value features,
                       const Dropout& mask) const {
  std::vector<Value> parameters;
  Value x = features;
  for (Index layer = 0; layer < layers(); ++layer) {
    const Value weight = parameters.emplace_back(x.graph().input(parameters_[2 * layer]));
    const Value bias = parameters.emplace_back(x.graph().input(parameters_[2 * layer + 1]));
    if (layer > 0) x = relu(x);
    Dropout own = mask;
    own.key = mask.key[layer];
    x = dropout(x, own);
    x = add_bias(aggregate(plan, matmul(x, weight)), bias);
  }
  return {.scores = x, .parameters = parameters};
}

}  // namespace vicinal
