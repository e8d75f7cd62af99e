#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "vicinal/gnn/layers.hpp"

namespace vicinal {

/// Host tensors under PyG's names and in its shapes, as in a state_dict.
using Weights = std::map<std::string, Tensor>;

/// What makes a pass a training one.
struct Noise {
  Dropout dropout;  ///< before each layer
  float attention_dropout = 0;
};

/// A stack of layers, and their parameters on a device.
class Model {
 public:
  /// The parameters start as PyG's do.
  Model(Context& context, const Architecture& architecture, std::uint64_t seed);
  /// Throws an InputError unless the weights are exactly those of the architecture.
  Model(Context& context, const Architecture& architecture, const Weights& weights);

  const Architecture& architecture() const { return architecture_; }
  /// On the device, buffers included.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  /// Names tensors that are laid out like `parameters`. Absent ones are left out.
  Weights to_weights(const std::vector<Tensor>& tensors) const;
  /// The reverse, into those that are present. Throws an InputError unless the weights fit them.
  void from_weights(const Weights& weights, const std::vector<Tensor>& tensors) const;

  struct Outputs {
    Value scores;                     ///< float32
    Value embeddings;                 ///< float32: what the last layer maps to the scores
    std::vector<Value> trained;       ///< the parameters that have gradients
    std::vector<std::size_t> places;  ///< of those, among `parameters`
  };

  /// Activations have the type of the features. Each layer but the last is followed by its norm,
  /// ReLU (under GAT, ELU) and its residual.
  Outputs forward(const Propagation& graph, Value features,
                  const std::optional<Noise>& noise = {}) const;

 private:
  Model(Context& context, const Architecture& architecture);

  Context* context_;
  Architecture architecture_;
  std::vector<ParameterSpec> specs_;
  std::vector<Layer> layers_;
  std::vector<Layer> norms_;
  Layer hops_;
  std::vector<Tensor> parameters_;
};

}  // namespace vicinal
