// The graph convolutional network of Kipf and Welling, as PyG's GCNConv layers compute it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "vicinal/program/operations.hpp"

namespace vicinal {

/// Host tensors under PyG's names and in its shapes, as in a state_dict.
using Weights = std::map<std::string, Tensor>;

class Gcn {
 public:
  /// `widths` runs from the features to the classes. Weights start as Glorot's, biases as zeros.
  Gcn(Context& context, const std::vector<Index>& widths, std::uint64_t seed);
  /// Throws an InputError unless the weights are exactly those of a GCN.
  Gcn(Context& context, const Weights& weights);

  Index layers() const { return std::ssize(parameters_) / 2; }
  /// The width that layer `i` reads; that of the scores for `layers()`.
  Index width(Index i) const;
  std::vector<Index> widths() const;
  /// On the device: each layer's weight, inputs by outputs, and then its bias.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  /// Names tensors that are laid out like `parameters`: those, a copy of them, or their gradients.
  Weights to_weights(const std::vector<Tensor>& tensors) const;

  struct Pass {
    Value scores;
    std::vector<Value> parameters;
  };

  /// Dropout comes before each layer, and ReLU between layers.
  Pass forward(const std::shared_ptr<const AggregatePlan>& plan, Value features,
               const Dropout& mask = {}) const;

 private:
  Context* context_;
  std::vector<Tensor> parameters_;
};

}  // namespace vicinal
