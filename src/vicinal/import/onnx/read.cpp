// The fields' numbers are those of onnx.proto, which never change.
#include "vicinal/import/onnx/read.hpp"

#include <fmt/format.h>

#include "vicinal/import/onnx/functions.hpp"
#include "vicinal/import/onnx/tensors.hpp"
#include "vicinal/import/onnx/wire.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

constexpr int deepest_subgraph = 32;
/// Beyond the file's own size: functions that call each other can be far longer than that.
constexpr Index most_called_bytes = Index{1} << 24;

using Attributes = decltype(Layer::attributes);

Extent read_extent(std::string_view message) {
  Extent extent;
  for (Fields field(message); field.next();) {
    // Some exporters write -1 for a free size.
    if (field.number() == 1 && field.integer() >= 0) extent.size = field.integer();
    if (field.number() == 2) extent.name = field.bytes();
  }
  return extent;
}

class OnnxReader {
 public:
  explicit OnnxReader(const MappedFile& file) : tensors_(file, model_.lacks) {}

  ModelFile read_model(std::string_view message) {
    bytes_left_to_call_ += std::ssize(message);
    std::optional<std::string_view> graph;
    for (Fields field(message); field.next();) {
      if (field.number() == 7) graph = field.bytes();
      if (field.number() == 8) read_opset(field.bytes());
      if (field.number() == 25) {
        const LocalFunction function = read_function(field.bytes());
        functions_.emplace(function.type, function);
      }
    }
    if (!graph || !has_opsets_) Fields::fail();
    model_.network = read_graph(*graph, 0);
    for (const std::string& name : model_.network.free_names()) {
      throw InputError(fmt::format("the value {} is read but never defined; export the model again",
                                   quote(name)));
    }
    return std::move(model_);
  }

 private:
  void read_opset(std::string_view message) {
    std::string_view domain;
    Index version = 0;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) domain = field.bytes();
      if (field.number() == 2) version = field.integer();
    }
    has_opsets_ = true;
    if (!is_standard(domain)) return;
    if (version < oldest_opset || version > newest_opset) {
      model_.lacks.insert(
          fmt::format("opset {} (it has {} to {})", version, oldest_opset, newest_opset));
    } else {
      model_.opset = static_cast<int>(version);
    }
  }

  Network read_graph(std::string_view message, int depth) {
    Network network;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) network.layers.push_back(read_layer(field.bytes(), depth));
      if (field.number() == 5) network.weights.insert(tensors_.read(field.bytes()));
      if (field.number() == 11) network.inputs.push_back(read_port(field.bytes()));
      if (field.number() == 12) network.outputs.push_back(read_port(field.bytes()));
      if (field.number() == 15) {
        throw InputError("it has sparse weights; export it with dense ones");
      }
    }
    // Older exporters list the weights among the inputs.
    std::erase_if(network.inputs,
                  [&](const Port& input) { return network.weights.contains(input.name); });
    finish(network, depth);
    return network;
  }

  void finish(Network& network, int depth) {
    sort_layers(network);
    for (Layer& layer : network.layers) {
      if (const auto function = functions_.find(layer.type); function != functions_.end()) {
        make_call(layer, read_body(function->second, layer.attributes, depth + 1));
      }
      note_lacks(layer, model_.lacks);
    }
  }

  Network read_body(const LocalFunction& function, Attributes given, int depth) {
    bytes_left_to_call_ -= function.bytes;
    if (bytes_left_to_call_ < 0) {
      throw InputError("its functions are called too often; export it without functions");
    }
    // ONNX asks that its ops mean the same in its opset as in the model's, if that has one.
    for (const std::string_view opset : function.opsets) {
      if (model_.opset == 0) read_opset(opset);
    }
    for (const std::string_view fallback : function.defaults) {
      read_attribute(fallback, depth, given);
    }
    std::swap(given, of_call_);
    Network body{function.inputs, function.outputs, {}, {}};
    for (const std::string_view layer : function.layers) {
      body.layers.push_back(read_layer(layer, depth));
    }
    std::swap(given, of_call_);
    finish(body, depth);
    return body;
  }

  Layer read_layer(std::string_view message, int depth) {
    if (depth > deepest_subgraph) {
      throw InputError(
          fmt::format("its subgraphs or functions nest more than {} deep", deepest_subgraph));
    }
    Layer layer;
    std::string_view domain;
    std::string_view overload;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) layer.inputs.emplace_back(field.bytes());
      if (field.number() == 2) layer.outputs.emplace_back(field.bytes());
      if (field.number() == 3) layer.name = field.bytes();
      if (field.number() == 4) layer.type = field.bytes();
      if (field.number() == 5) read_attribute(field.bytes(), depth, layer.attributes);
      if (field.number() == 7) domain = field.bytes();
      if (field.number() == 8) overload = field.bytes();
    }
    layer.type = full_type(domain, layer.type, overload);
    return layer;
  }

  void take_from_call(std::string_view reference, const std::string& name, Attributes& all) const {
    const auto given = of_call_.find(reference);
    if (given != of_call_.end()) all.emplace(name, given->second);
  }

  /// Adds it, unless there is one of its name already.
  void read_attribute(std::string_view message, int depth, Attributes& all) {
    std::string name;
    std::string_view reference;
    Attribute attribute;
    Index type = 0;
    for (Fields field(message); field.next();) {
      const std::uint64_t number = field.number();
      if (number == 1) name = field.bytes();
      if (number == 2 || number == 7) field.append_to<float>(attribute.reals);
      if (number == 3 || number == 8) field.append_to(attribute.integers);
      if (number == 4 || number == 9) attribute.texts.emplace_back(field.bytes());
      if (number == 5) attribute.tensor = tensors_.read(field.bytes()).second;
      if (number == 6) {
        attribute.graph = std::make_shared<Network>(read_graph(field.bytes(), depth + 1));
      }
      if (number == 20) type = field.integer();
      if (number == 21) reference = field.bytes();
    }
    if (!reference.empty()) return take_from_call(reference, name, all);
    // A writer may leave out a single value that is zero or empty.
    if (type == 1) attribute.reals.resize(1);
    if (type == 2) attribute.integers.resize(1);
    if (type == 3) attribute.texts.resize(1);
    all.emplace(name, attribute);
  }

  Port read_port(std::string_view message) {
    Port port;
    for (Fields field(message); field.next();) {
      if (field.number() == 1) port.name = field.bytes();
      if (field.number() != 2) continue;
      for (Fields type(field.bytes()); type.next();) {
        if (type.number() == 1) read_tensor_type(type.bytes(), port);
        if (type.number() != 1 && type.number() != 6) {
          model_.lacks.insert("values that are not dense tensors");
        }
      }
    }
    return port;
  }

  void read_tensor_type(std::string_view message, Port& port) {
    for (Fields field(message); field.next();) {
      if (field.number() == 1 && field.integer() != 0) {
        port.dtype = dtype_of_onnx(field.integer());
        if (!port.dtype) model_.lacks.insert(describe_onnx_type(field.integer()));
      }
      if (field.number() != 2) continue;
      std::vector<Extent>& shape = port.shape.emplace();
      for (Fields axis(field.bytes()); axis.next();) shape.push_back(read_extent(axis.bytes()));
    }
  }

  ModelFile model_;
  TensorReader tensors_;
  bool has_opsets_ = false;
  std::map<std::string, LocalFunction> functions_;
  Attributes of_call_;  ///< whose function is being read
  Index bytes_left_to_call_ = most_called_bytes;
};

}  // namespace

ModelFile read_onnx(const Path& path) {
  const MappedFile file(path);
  try {
    return OnnxReader(file).read_model(file.text());
  } catch (const InputError& error) {
    file.fail(error.what());
  }
}

}  // namespace vicinal::imported
