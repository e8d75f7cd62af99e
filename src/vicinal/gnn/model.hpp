#pragma once

#include <cstdint>
#include <vector>

#include "vicinal/gnn/trainer.hpp"
#include "vicinal/nn/network.hpp"

namespace vicinal {

/// An architecture's parameters on a device.
class Model {
 public:
  /// The parameters start as PyG's do.
  Model(Context& context, const Architecture& architecture, std::uint64_t seed);
  /// Throws an InputError unless the weights are exactly those of the architecture.
  Model(Context& context, const Architecture& architecture, const Weights& weights);

  const Architecture& architecture() const { return architecture_; }
  /// On the device, buffers included.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  /// Among those.
  std::size_t place_of(const nn::Parameter& parameter) const;
  /// Names tensors that are laid out like `parameters`. Absent ones are left out.
  Weights to_weights(const std::vector<Tensor>& tensors) const;
  /// The reverse, into those that are present. Throws an InputError unless the weights fit them.
  void from_weights(const Weights& weights, const std::vector<Tensor>& tensors) const;

 private:
  Model(Context& context, const Architecture& architecture);

  Context* context_;
  Architecture architecture_;
  std::vector<nn::Parameter> specs_;
  std::vector<Tensor> parameters_;
};

}  // namespace vicinal
