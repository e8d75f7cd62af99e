#include "vicinal/gnn/model.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/cache.hpp"
#include "vicinal/io/mapped_file.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

Shape device_shape(const nn::Parameter& spec) {
  if (spec.is_matrix()) return {spec.shape[1], spec.shape[0]};
  if (spec.is_stack) {
    return {
        std::accumulate(spec.shape.begin(), spec.shape.end() - 1, Index{1}, std::multiplies<>()),
        spec.shape.back()};
  }
  return {1, std::accumulate(spec.shape.begin(), spec.shape.end(), Index{1}, std::multiplies<>())};
}

Tensor drawn(const nn::Parameter& spec, RandomKey key, Tensor tensor) {
  auto* values = tensor.data<float>();
  parallel_for(tensor.size(), rows_per_block(1), [&](Index i) {
    values[i] = spec.center + static_cast<float>(spec.bound * (2 * key[i].uniform() - 1));
  });
  return tensor;
}

}  // namespace

bool Model::is_for_disk(const Layout& parameter) const {
  const bool is_on_host = !context_->on_gpu() || !fits(parameter);
  return is_on_host && parameter.bytes() >= (16 << 20) &&
         copies_ * parameter.bytes() > host_bytes_ / 3;
}

void Model::require_room() const {
  Index mapped = 0;
  for (const nn::Parameter& spec : specs_) {
    const Layout layout = Layout::padded(DType::float32, device_shape(spec));
    if (!is_for_disk(layout)) continue;
    mapped += layout.bytes();
    // Without samples, the gradients are as large, and no file holds them.
    if (copies_ == 1) require_host_bytes(mapped);
    require_disk_bytes(cache_folder(), copies_ * mapped);
  }
}

Tensor Model::on_host(const Shape& shape) const {
  const Layout layout = Layout::contiguous(DType::float32, shape);
  if (is_for_disk(layout)) return {map_zeros(cache_folder(), layout.bytes()), layout};
  return Tensor::host(DType::float32, shape);
}

// In tiles, so that a page of a file is visited once.
Tensor Model::transposed(const Tensor& tensor) const {
  const ConstMatrix from = tensor.matrix();
  Tensor result = on_host({from.columns, from.rows});
  const Matrix to = result.matrix();
  constexpr Index side = 1024;
  const Index across = ceil_div(to.columns, side);
  parallel_for(ceil_div(to.rows, side) * across, 1, [&](Index tile) {
    const Index top = tile / across * side;
    const Index left = tile % across * side;
    for (Index row = top; row < std::min(top + side, to.rows); ++row) {
      for (Index column = left; column < std::min(left + side, to.columns); ++column) {
        to.row(row)[column] = from.row(column)[row];
      }
    }
  });
  return result;
}

Tensor Model::loaded(const Weights& weights, const nn::Parameter& spec) const {
  const auto found = weights.find(spec.name);
  if (found == weights.end()) {
    throw InputError(fmt::format("it has no tensor '{}', which this {} needs", spec.name,
                                 architecture_.type->name));
  }
  const Tensor& tensor = found->second;
  if (tensor.shape() != spec.shape) {
    throw InputError(fmt::format("'{}' is {}, but the layers around it need {}", spec.name,
                                 to_string(tensor.shape()), to_string(spec.shape)));
  }
  if (spec.is_fixed && *tensor.data<float>() != spec.center) {
    throw InputError(fmt::format("'{}' is {}, but the metadata says {}; make them agree", spec.name,
                                 *tensor.data<float>(), spec.center));
  }
  if (find_not_finite(tensor)) {
    throw InputError(fmt::format("'{}' holds a value that is not finite; train again", spec.name));
  }
  return spec.is_matrix() ? transposed(tensor) : tensor.reshape(device_shape(spec));
}

Model::Model(Context& context, const Architecture& architecture)
    : context_(&context),
      architecture_(architecture),
      specs_(nn::parameters_of(architecture)),
      host_bytes_(available_host_bytes()) {}

Model::Model(Context& context, const Architecture& architecture, std::uint64_t seed, Index copies)
    : Model(context, architecture) {
  copies_ = copies;
  require_room();
  const RandomKey key = random_key(seed, RandomUse::weights);
  for (Index draws = 0; const nn::Parameter& spec : specs_) {
    add_parameter(drawn(spec, key[draws], on_host(device_shape(spec))));
    if (spec.bound > 0) ++draws;
  }
}

Model::Model(Context& context, const Architecture& architecture, const Weights& weights)
    : Model(context, architecture) {
  for (const nn::Parameter& spec : specs_) {
    add_parameter(loaded(weights, spec));
  }
  for (const auto& [name, tensor] : weights) {
    if (std::ranges::count(specs_, name, &nn::Parameter::name) > 0) continue;
    throw InputError(fmt::format("it has a tensor {}, which is no part of this {}", quote(name),
                                 architecture.type->name));
  }
}

bool Model::fits(const Layout& parameter) const {
  return !context_->on_gpu() || copies_ * parameter.bytes() <= context_->capacity_bytes(1) / 2;
}

bool Model::has_mapped_table() const {
  return std::ranges::any_of(parameters_, is_mapped, &Tensor::storage);
}

Index Model::device_bytes() const {
  Index bytes = 0;
  for (const Tensor& each : parameters_) {
    bytes += fits(each.layout()) && !is_mapped(each.storage()) ? each.layout().bytes() : 0;
  }
  return bytes;
}

Tensor Model::zeros_like(std::size_t place) const {
  const Layout layout = Layout::padded(DType::float32, device_shape(specs_.at(place)));
  if (is_for_disk(layout)) return {map_zeros(cache_folder(), layout.bytes()), layout};
  Tensor zeros = fits(layout) ? context_->empty(layout) : context_->across_link(layout);
  context_->fill(zeros.storage(), std::byte{0});
  return zeros;
}

void Model::add_parameter(const Tensor& values) {
  context_->copy(parameters_.emplace_back(zeros_like(parameters_.size())), values);
}

Weights Model::to_weights(const std::vector<Tensor>& tensors) const {
  Weights weights;
  for (std::size_t i = 0; i < specs_.size(); ++i) {
    if (!tensors.at(i)) continue;
    const Tensor values = on_host(tensors[i].shape());
    context_->copy(values, tensors[i]);
    weights[specs_[i].name] =
        specs_[i].is_matrix() ? transposed(values) : values.reshape(specs_[i].shape);
  }
  return weights;
}

void Model::from_weights(const Weights& weights, const std::vector<Tensor>& tensors) const {
  for (std::size_t i = 0; i < specs_.size(); ++i) {
    if (tensors.at(i)) context_->copy(tensors[i], loaded(weights, specs_[i]));
  }
}

std::size_t Model::place_of(const nn::Parameter& parameter) const {
  const auto found = std::ranges::find(specs_, parameter.name, &nn::Parameter::name);
  if (found != specs_.end()) return found - specs_.begin();
  throw InputError(fmt::format(
      "the parameter '{}' is declared in some passes only; declare it in all", parameter.name));
}

}  // namespace vicinal
