// All that a layer is written with. Its function is called for each pass of the model, and declares
// its parameters as it uses them, under PyG's names and shapes.
#pragma once

#include <string>

#include "vicinal/nn/architecture.hpp"

namespace vicinal::nn {

using namespace ir;  // NOLINT(*-using-namespace): a layer reads as its formula

class Network;

enum class Init : std::uint8_t {
  fan_in,  ///< as torch's Linear
  glorot,
  zeros,
  ones,
};

struct LinearOptions {
  bool bias = true;
  Init init = Init::fan_in;
};

class Layer {
 public:
  GraphRef graph;
  Value edge_features;  ///< absent if there are none
  const Architecture& model;
  Index number;  ///< from 0
  Index width;   ///< of its output, all heads together
  Index heads;
  Value first_output = {};  ///< of layer 0, after its activation
  bool is_training = false;

  bool is_last() const { return number + 1 == model.layers(); }
  /// The same with another prefix for its names than "convs.NUMBER".
  Layer named(std::string prefix) const;

  /// A matrix of [out, in], which `matmul` takes on its right; a vector; or [1, heads, channels].
  Value parameter(const std::string& name, const Shape& shape, Init init) const;
  Value linear(const std::string& name, Value x, Index out,
               const LinearOptions& options = {}) const;
  Value scalar(const std::string& name, float start, bool is_trained = true) const;
  /// Stored with the parameters, but not trained.
  Value buffer(const std::string& name, Index size, float start) const;
  /// Stores a number that the architecture fixes, where PyG has a buffer for it.
  void setting(const std::string& name, float value) const;
  /// In training, once in each epoch.
  void update(Value buffer, Value value) const;

  Value drop_attention(Value weights) const;
  /// One row: over the nodes of all ranks.
  Value mean_over_nodes(Value x) const;

 private:
  friend class Network;
  Layer(Network& network, Index its_number, DropoutRate attention_dropout);

  Network* network_;
  std::string prefix_;
  DropoutRate attention_dropout_;
};

/// A layer that is one Linear, named lins.NUMBER.
Value linear_layer(const Layer& layer, Value x);

/// On edges: each one's weight, over the roots of both ends' weighted in-degrees.
Value gcn_norm(GraphRef graph);
/// The sum of the neighbours' rows under that norm.
Value gcn_propagate(GraphRef graph, Value x);
/// By sum, mean, max or min.
Value segment_reduce(GraphRef graph, Value messages, Reduce reduce);

}  // namespace vicinal::nn
