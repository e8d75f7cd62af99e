#include "vicinal/onnxruntime/graph.hpp"

#include <algorithm>
#include <unordered_map>

#include <fmt/format.h>

#include "vicinal/import/onnx/functions.hpp"
#include "vicinal/import/onnx/read.hpp"
#include "vicinal/import/onnx/tensors.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/onnxruntime/memory.hpp"

namespace vicinal::ort {
namespace {

using Values = std::vector<Ort::ConstValueInfo>;

int opset_of(const Ort::ConstGraph& graph) {
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    if (imported::is_standard(domain)) return static_cast<int>(version);
  }
  return 0;
}

/// Empty for one that is left out.
std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), [](const Ort::ConstValueInfo& value) {
    return value == nullptr ? std::string() : value.GetName();
  });
  return names;
}

Tensor copy_of(const Ort::ConstValue& value) {
  const Tensor given = borrowed(value);
  Tensor own = Tensor::host(given.dtype(), given.shape());
  std::copy_n(given.storage().data.get(), given.storage().bytes, own.storage().data.get());
  return own;
}

template <class Read, class Kept>
void read_list(const Ort::ConstOpAttr& given, bool is_single, std::vector<Kept>& list) {
  std::vector<Read> values(is_single ? 1 : 0);
  Ort::ThrowOnError(is_single ? given.GetValue(values[0]) : given.GetValueArray(values));
  list.assign(values.begin(), values.end());
}

imported::Attribute attribute_of(const Ort::ConstOpAttr& given) {
  imported::Attribute attribute;
  const OrtOpAttrType type = given.GetType();
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    read_list<std::int64_t>(given, type == ORT_OP_ATTR_INT, attribute.integers);
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    read_list<float>(given, type == ORT_OP_ATTR_FLOAT, attribute.reals);
  } else if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
    read_list<std::string>(given, type == ORT_OP_ATTR_STRING, attribute.texts);
  } else if (type == ORT_OP_ATTR_TENSOR) {
    Ort::Value value;
    Ort::ThrowOnError(given.GetTensorAttributeAsOrtValue(value));
    attribute.tensor = copy_of(value.GetConst());
  }
  return attribute;
}

std::vector<imported::Port> ports_of(const Values& values) {
  std::vector<imported::Port> ports;
  ports.reserve(values.size());
  for (std::string& name : names_of(values)) ports.push_back({std::move(name), {}, {}});
  return ports;
}

imported::Layer layer_of(const Ort::ConstNode& node) {
  imported::Layer layer{imported::full_type(node.GetDomain(), node.GetOperatorType(), ""),
                        node.GetName(),
                        names_of(node.GetInputs()),
                        names_of(node.GetOutputs()),
                        {}};
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    layer.attributes.emplace(attribute.GetName(), attribute_of(attribute));
  }
  return layer;
}

/// With the constants that its nodes and its outputs read.
imported::Network network_of(const Ort::ConstGraph& graph, const Values& inputs,
                             const Values& outputs) {
  imported::Network network{ports_of(inputs), ports_of(outputs), {}, {}};
  const auto keep_constants = [&](const Values& values) {
    for (const Ort::ConstValueInfo& input : values) {
      if (input == nullptr || !input.IsConstantInitializer()) continue;
      const std::string name = input.GetName();
      if (network.weights.contains(name) ||
          std::ranges::count(network.inputs, name, &imported::Port::name) > 0) {
        continue;
      }
      Ort::ConstValue value;
      Ort::ThrowOnError(input.GetInitializer(value));
      network.weights.emplace(name, copy_of(value));
    }
  };
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    imported::Layer& layer = network.layers.emplace_back(layer_of(node));
    keep_constants(node.GetInputs());
    for (const auto& [name, branch] : node.GetSubgraphs()) {
      layer.attributes[name].graph =
          std::make_shared<imported::Network>(network_of(branch, {}, branch.GetOutputs()));
    }
  }
  keep_constants(graph.GetOutputs());
  sort_layers(network);
  return network;
}

void note_types(const Values& values, std::set<std::string>& lacks) {
  for (const Ort::ConstValueInfo& value : values) {
    if (value == nullptr) continue;
    const Ort::ConstTypeInfo type = value.TypeInfo();
    if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) {
      lacks.insert("values that are not dense tensors");
    } else if (const Index code = type.GetTensorTypeAndShapeInfo().GetElementType();
               !imported::dtype_of_onnx(code)) {
      lacks.insert(imported::describe_onnx_type(code));
    }
  }
}

/// A rule refuses these only once it has its inputs, when the runtime can no longer take over.
void note_modes(const imported::Layer& layer, std::set<std::string>& lacks) {
  const imported::Call call{layer, {}, 0, {}};
  const bool may_train =
      layer.type == "Dropout"
          ? layer.inputs.size() > 2 && !layer.inputs[2].empty()
          : layer.type == "BatchNormalization" && (call.flag("training_mode") || call.wants(1));
  if (may_train) lacks.insert(layer.type + " in training mode");
  if (!call.flag("spatial", true)) lacks.insert(layer.type + " with spatial=0");
  if (layer.type == "AveragePool" && call.has("dilations") && call.flag("ceil_mode") &&
      call.flag("count_include_pad")) {
    lacks.insert("AveragePool with dilations, ceil_mode and count_include_pad");
  }
}

std::set<std::string> lacks_of(const Ort::ConstNode& node, int opset) {
  if (opset < imported::oldest_opset || opset > imported::newest_opset) {
    return {fmt::format("opset {} (it has {} to {})", opset, imported::oldest_opset,
                        imported::newest_opset)};
  }
  std::set<std::string> lacks;
  for (const auto& [name, body] : node.GetSubgraphs()) {
    // A plan would unroll a loop. The runtime offers the nodes within as a graph of their own.
    const auto is_ours = [&](const Ort::ConstNode& inner) {
      return lacks_of(inner, opset).empty();
    };
    if (node.GetOperatorType() != "If" || !std::ranges::all_of(body.GetNodes(), is_ours)) {
      return {node.GetOperatorType()};
    }
  }
  note_types(node.GetInputs(), lacks);
  note_types(node.GetOutputs(), lacks);
  if (!lacks.empty()) return lacks;
  const imported::Layer layer = layer_of(node);
  imported::note_lacks(layer, lacks);
  note_modes(layer, lacks);
  return lacks;
}

}  // namespace

// The nodes come in topological order. A node's group is the most times that a path to it has left
// Vicinal's nodes.
Claims claims_in(const Ort::ConstGraph& graph) {
  struct Origin {
    std::size_t group;
    bool is_ours;
  };
  std::unordered_map<std::string, Origin> origins;
  const int opset = opset_of(graph);
  Claims claims;
  // Branches are offered first, but go with their If.
  const Ort::ConstNode parent = graph.GetParentNode();
  if (parent != nullptr && lacks_of(parent, opset).empty()) return claims;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    const bool is_free = node.GetEpName().empty();
    std::set<std::string> lacks = is_free ? lacks_of(node, opset) : std::set<std::string>();
    Origin own{0, is_free && lacks.empty()};
    claims.lacks.merge(lacks);
    for (const Values& values : {node.GetInputs(), node.GetImplicitInputs()}) {
      for (const std::string& name : names_of(values)) {
        const auto from = origins.find(name);
        if (name.empty() || from == origins.end()) continue;
        const bool leaves = from->second.is_ours && !own.is_ours;
        own.group = std::max(own.group, from->second.group + (leaves ? 1 : 0));
      }
    }
    for (const std::string& name : names_of(node.GetOutputs())) origins[name] = own;
    if (!own.is_ours) continue;
    claims.groups.resize(std::max(claims.groups.size(), own.group + 1));
    claims.groups[own.group].push_back(node);
  }
  return claims;
}

imported::ModelFile model_of(const Ort::ConstGraph& group, const Ort::ConstNode& fused) {
  return {.network = network_of(group, fused.GetInputs(), fused.GetOutputs()),
          .opset = opset_of(group)};
}

}  // namespace vicinal::ort
