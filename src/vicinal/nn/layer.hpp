// All that a layer is written with. Its function is called for each pass of the model, and declares
// its parameters as it uses them, under PyG's names and shapes.
#pragma once

#include <functional>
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

/// A pair is a source with a relation that leaves it. Its message is made once, for all its edges.
struct Pairs {
  GraphRef graph;  ///< from the pairs to the targets
  Value shares;    ///< on its edges: one over the target's count of edges of that relation
  GraphRef from_nodes;
  GraphRef from_relations;
  Value features;  ///< where the nodes' are sparse: those, in the columns of the pair's relation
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
  bool gives_logits() const {
    return is_last() && !model.output_map && model.decoder == Decoder::none;
  }
  /// Whether it neither reads the features nor gives the logits.
  bool is_hidden() const { return (number > 0 || model.input_map) && !gives_logits(); }
  /// The same with another prefix for its names than "convs.NUMBER".
  Layer named(std::string prefix) const;

  /// A matrix of [out, in], which `matmul` takes on its right; a vector; or [1, heads, channels].
  Value parameter(const std::string& name, const Shape& shape, Init init) const;
  /// Matrices of [in, out], one under another.
  Value stack(const std::string& name, const Shape& shape, Init init) const;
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

  // For a model whose relations are `by_pairs`.
  const Pairs& pairs() const;
  /// On pairs: the source's row times the relation's matrix, which has `blocks` on its diagonal.
  Value relation_linear(const std::string& name, Value x, Index out, Index blocks = 1) const;
  /// On pairs: a parameter that starts as 1.
  Value for_each_relation_and_head(const std::string& name) const;
  /// Each node gets what `make` gives with the parameters of its type.
  Value for_each_type(const std::string& name,
                      const std::function<Value(const Layer&)>& make) const;

 private:
  friend class Network;
  Layer(Network& network, Index its_number, DropoutRate input_dropout,
        DropoutRate attention_dropout);
  std::string full_name(const std::string& name) const { return prefix_ + suffix_ + "." + name; }
  /// The model's layer, on each relation if it has such.
  Value over_relations(Value x) const;

  Network* network_;
  std::string prefix_;
  std::string suffix_;
  DropoutRate input_dropout_;
  DropoutRate attention_dropout_;
};

/// For a graph in which each target has one source: the sources' rows. One row stands for all.
Value picked(GraphRef picker, Value rows);

/// A layer that is one Linear, named lins.NUMBER.
Value linear_layer(const Layer& layer, Value x);

/// On edges: each one's weight, over the roots of both ends' weighted in-degrees.
Value gcn_norm(GraphRef graph);
/// The sum of the neighbours' rows under that norm.
Value gcn_propagate(GraphRef graph, Value x);
/// By sum, mean, max or min.
Value segment_reduce(GraphRef graph, Value messages, Reduce reduce);

}  // namespace vicinal::nn
