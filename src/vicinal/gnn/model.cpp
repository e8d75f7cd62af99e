#include "vicinal/gnn/model.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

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

Shape device_shape(const ParameterSpec& spec) {
  if (spec.is_weight()) return {spec.shape[1], spec.shape[0]};
  return {1, std::accumulate(spec.shape.begin(), spec.shape.end(), Index{1}, std::multiplies<>())};
}

Tensor drawn(const ParameterSpec& spec, RandomKey key) {
  Tensor tensor = Tensor::host(DType::float32, device_shape(spec));
  auto* values = tensor.data<float>();
  parallel_for(tensor.size(), rows_per_block(1), [&](Index i) {
    values[i] = spec.center + static_cast<float>(spec.bound * (2 * key[i].uniform() - 1));
  });
  return tensor;
}

/// A copy that the caller's tensor does not share, even on the CPU.
Tensor own_copy(Context& context, const Tensor& tensor) {
  Tensor copy = context.zeros(DType::float32, tensor.shape());
  context.copy(copy, tensor);
  return copy;
}

Tensor loaded(const Weights& weights, const ParameterSpec& spec, ModelKind kind) {
  const auto found = weights.find(spec.name);
  if (found == weights.end()) {
    throw InputError(
        fmt::format("it has no tensor '{}', which this {} needs", spec.name, name_of(kind)));
  }
  const Tensor& tensor = found->second;
  if (tensor.shape() != spec.shape) {
    throw InputError(fmt::format("'{}' is {}, but the layers around it need {}", spec.name,
                                 to_string(tensor.shape()), to_string(spec.shape)));
  }
  if (spec.fixed && *tensor.data<float>() != spec.center) {
    throw InputError(fmt::format("'{}' is {}, but the metadata says {}; make them agree", spec.name,
                                 *tensor.data<float>(), spec.center));
  }
  if (find_not_finite(tensor)) {
    throw InputError(fmt::format("'{}' holds a value that is not finite; train again", spec.name));
  }
  return spec.is_weight() ? transposed(tensor) : tensor.reshape(device_shape(spec));
}

}  // namespace

Model::Model(Context& context, const Architecture& architecture)
    : context_(&context), architecture_(architecture) {
  validate(architecture);
  for (Index number = 0; number < architecture.layers(); ++number) {
    layers_.push_back(make_layer(specs_, architecture, number));
    if (number + 1 < architecture.layers()) {
      norms_.push_back(make_norm(specs_, architecture, number));
    }
  }
  hops_ = make_hops(specs_, architecture);
}

Model::Model(Context& context, const Architecture& architecture, std::uint64_t seed)
    : Model(context, architecture) {
  const RandomKey key = random_key(seed, RandomUse::weights);
  for (Index draws = 0; const ParameterSpec& spec : specs_) {
    parameters_.push_back(own_copy(context, drawn(spec, key[draws])));
    if (spec.bound > 0) ++draws;
  }
}

Model::Model(Context& context, const Architecture& architecture, const Weights& weights)
    : Model(context, architecture) {
  for (const ParameterSpec& spec : specs_) {
    parameters_.push_back(own_copy(context, loaded(weights, spec, architecture.kind)));
  }
  for (const auto& [name, tensor] : weights) {
    if (std::ranges::count(specs_, name, &ParameterSpec::name) > 0) continue;
    throw InputError(fmt::format("it has a tensor {}, which is no part of this {}", quote(name),
                                 name_of(architecture.kind)));
  }
}

Weights Model::to_weights(const std::vector<Tensor>& tensors) const {
  Weights weights;
  for (std::size_t i = 0; i < specs_.size(); ++i) {
    if (!tensors.at(i)) continue;
    const Tensor values = context_->download(tensors[i]);
    weights[specs_[i].name] =
        specs_[i].is_weight() ? transposed(values) : values.reshape(specs_[i].shape);
  }
  return weights;
}

void Model::from_weights(const Weights& weights, const std::vector<Tensor>& tensors) const {
  for (std::size_t i = 0; i < specs_.size(); ++i) {
    if (tensors.at(i)) context_->copy(tensors[i], loaded(weights, specs_[i], architecture_.kind));
  }
}

Model::Outputs Model::forward(const Propagation& graph, Value features,
                              const std::optional<Noise>& noise) const {
  Outputs outputs;
  Pass pass{.graph = graph, .parameters = {}, .trains = noise.has_value()};
  for (std::size_t i = 0; i < specs_.size(); ++i) {
    pass.parameters.push_back(features.graph().input(parameters_[i]));
    if (!specs_[i].trained) continue;
    outputs.trained.push_back(pass.parameters.back());
    outputs.places.push_back(i);
  }
  const Noise rates = noise.value_or(Noise());
  const auto apply_layer = [&](Index number, Value x) {
    Dropout mask = pass.attention_dropout = rates.dropout;
    mask.key = rates.dropout.key[number];
    pass.attention_dropout.key = rates.dropout.key[-1 - number];
    pass.attention_dropout.rate = rates.attention_dropout;
    return layers_[number](pass, dropout(x, mask));
  };

  const ModelKind kind = architecture_.kind;
  const Index last = architecture_.layers() - 1;
  Value x = features;
  for (Index number = 0; number < last; ++number) {
    Value y = apply_layer(number, x);
    if (norms_[number]) y = norms_[number](pass, y);
    y = has_heads(kind) ? elu(y) : relu(y);
    x = architecture_.residual && number > 0 ? add(y, x) : y;
  }
  if (kind == ModelKind::agnn) x = hops_(pass, x);
  const auto finished = [&](Value rows) {
    return cast(kind == ModelKind::appnp ? hops_(pass, rows) : rows, DType::float32);
  };
  outputs.scores = finished(apply_layer(last, x));
  if (last > 0) outputs.embeddings = finished(x);
  return outputs;
}

}  // namespace vicinal
