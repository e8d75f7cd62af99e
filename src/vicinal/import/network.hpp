// A trained model as its file describes it, with ONNX's ops or rules that call them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "vicinal/core/tensor.hpp"

namespace vicinal::imported {

struct Network;
struct Rule;

/// One number or text is a list of one.
struct Attribute {
  std::vector<Index> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  Tensor tensor;
  std::shared_ptr<Network> graph;
};

/// An empty name stands for an input or output that is left out.
struct Layer {
  std::string type;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::string spelling = {};   ///< of its type in the file, if that is not ONNX
  const Rule* rule = nullptr;  ///< if its type is none of ONNX's

  /// "Gather 'embedding'", for messages.
  std::string title() const;
  /// Its inputs, and what its subgraphs take from outside.
  std::vector<std::string> reads() const;
};

/// An axis's size, or a name for a size that each run chooses, or neither.
struct Extent {
  std::optional<Index> size;
  std::string name;
};

struct Port {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Extent>> shape;

  /// "float32 [batch, 3, ?]".
  std::string form() const;
};

struct Network {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, Tensor> weights;
  std::vector<Layer> layers;

  /// The names that it reads but does not define.
  std::set<std::string> free_names() const;
};

struct ModelFile {
  Network network;
  int opset = 0;
  /// Ops, attributes and types that it uses and Vicinal lacks.
  std::set<std::string> lacks;
  /// Of an IR, those of each layer, by its name.
  std::map<std::string, std::set<std::string>> lacks_by_layer;
  /// What it keeps from run to run. Their old values are the network's last inputs, each an empty
  /// Array until it is first assigned, and their new ones its last outputs.
  std::vector<std::string> variables;
};

/// Puts each layer after those that it reads, and drops those that no output needs. Throws an
/// InputError for a cycle, or a name that is defined twice.
void sort_layers(Network& network);

}  // namespace vicinal::imported
