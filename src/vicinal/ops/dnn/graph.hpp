// Our ops as cuDNN's graphs. Its shapes have channels second, whatever their strides.
#pragma once

#include "vicinal/ops/dnn/descriptor.hpp"

namespace vicinal::dnn {

struct Graph {
  /// The next input, or after those the output.
  Descriptor in_memory(const Layout& layout);
  /// The tensor of `scalar`, after all that are in memory.
  Descriptor by_value(float value);
  /// The result of the next op, which is never stored.
  Descriptor passing(const Layout& layout) const;
  void add_pointwise(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands,
                     const Descriptor& result);

  std::vector<Descriptor> ops = {};
  /// Of each tensor in memory, whose id is its place here.
  std::vector<Index> bytes = {};
  std::optional<float> scalar = {};
  bool allows_tensor_cores = true;
};

// These throw a Refusal if cuDNN does not take it.

Graph graph_of(const Convolution& op, Options options);
Graph graph_of(const DenseAttention& op);
Planned choose_engine(const Library& library, const Graph& graph);

}  // namespace vicinal::dnn
