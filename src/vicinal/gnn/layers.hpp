// The layers, each a few ops. They mean what PyG's of the same name mean.
#pragma once

#include <functional>
#include <vector>

#include "vicinal/gnn/parameters.hpp"
#include "vicinal/gnn/propagation.hpp"
#include "vicinal/program/operations.hpp"

namespace vicinal {

/// What layers are applied with.
struct Pass {
  const Propagation& graph;
  std::vector<Value> parameters;
  bool trains = false;
  Dropout attention_dropout = {};

  Value operator[](Parameter parameter) const {
    return parameters[static_cast<std::size_t>(parameter)];
  }
};

using Layer = std::function<Value(const Pass&, Value)>;

/// Layer `number` of the model. Those of AGNN and APPNP are linear maps.
Layer make_layer(std::vector<ParameterSpec>& parameters, const Architecture& model, Index number);

/// What follows that layer; empty without a norm.
Layer make_norm(std::vector<ParameterSpec>& parameters, const Architecture& model, Index number);

/// The hops of AGNN, which precede its last layer, or of APPNP, which follow it; else empty.
Layer make_hops(std::vector<ParameterSpec>& parameters, const Architecture& model);

}  // namespace vicinal
