#include "vicinal/import/openvino/read.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/import/openvino/bodies.hpp"
#include "vicinal/import/openvino/values.hpp"
#include "vicinal/import/openvino/wiring.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported::openvino {
namespace {

/// What the readers of a model and of its layers' bodies share.
struct Reading {
  WeightFile weights;
  ModelFile model = {};
};

const Tag& data_of(const Tag& layer) {
  static const Tag none;
  const Tag* data = layer.find("data");
  return data == nullptr ? none : *data;
}

/// As the file foresees it. A port with no sizes is a scalar or of any shape, and does not say
/// which.
Port port_of(std::string name, const Tag& tag) {
  Port port{std::move(name), dtype_named(tag.get("precision")), {}};
  std::vector<Extent> extents;
  for (const Tag& child : tag.children) {
    if (child.name != "dim") continue;
    const Index size = parse_integer(child.text).value_or(-1);
    extents.push_back({size < 0 ? std::nullopt : std::optional(size), {}});
  }
  if (!extents.empty()) port.shape = extents;
  return port;
}

class GraphReader {
 public:
  GraphReader(const Tag& graph, Reading& reading, bool is_body)
      : wiring_(graph), reading_(&reading), is_body_(is_body) {}

  Body read() {
    for (const Tag* layer : wiring_.layers()) {
      if ((*layer)["type"] == "Parameter") read_parameter(*layer);
    }
    for (const Tag* layer : wiring_.layers()) {
      const std::string& type = (*layer)["type"];
      if (type == "Result") {
        read_result(*layer);
      } else if (type != "Parameter" && type != "Const" && !read_compressed(*layer)) {
        ModelFile& model = reading_->model;
        std::set<std::string> before = std::exchange(model.lacks, {});
        network_->layers.push_back(read_layer(*layer));
        if (!is_body_ && !model.lacks.empty()) {
          model.lacks_by_layer[network_->layers.back().name] = model.lacks;
        }
        model.lacks.merge(before);
      }
    }
    add_state();
    sort_layers(*network_);
    return {network_, parameters_, results_};
  }

 private:
  void lack(std::string what) const { reading_->model.lacks.insert(std::move(what)); }

  std::optional<DType> known_type(std::string_view name) const {
    const std::optional<DType> dtype = dtype_named(name);
    if (!dtype && !is_open_type(name)) lack("the type " + printable(name));
    return dtype;
  }

  std::string unused_name(const std::string& wanted) {
    const std::string stem = wanted.empty() ? "unnamed" : wanted;
    std::string name = stem;
    while (!port_names_.insert(name).second) name = fmt::format("{}-{}", stem, ++copies_[stem] + 1);
    return name;
  }

  /// A weight is read only once something reads it as it is stored.
  std::string value_of(const Source& source) {
    std::string value = source.value();
    if (const auto input = input_names_.find(value); input != input_names_.end()) {
      return input->second;
    }
    if ((*source.layer)["type"] == "Const" && !network_->weights.contains(value)) {
      const std::string& type = source.layer->child("data")["element_type"];
      const std::optional<DType> dtype = dtype_named(type);
      if (!dtype) lack("the type " + printable(type));
      network_->weights[value] =
          dtype ? reading_->weights.read(*source.layer, *dtype, *dtype) : Tensor();
    }
    return value;
  }

  /// A weight that was narrowed to save space is widened here, once for all plans.
  bool read_compressed(const Tag& layer) {
    if (layer["type"] != "Convert") return false;
    const Tag& source = *wiring_.input_of(layer).layer;
    const DType stored = dtype_named(data_of(source).get("element_type")).value_or(DType::int8);
    if (source["type"] != "Const" || !is_16_bit(stored) ||
        dtype_named(data_of(layer).get("destination_type")) != DType::float32) {
      return false;
    }
    network_->weights[Wiring::output_of(layer).value()] =
        reading_->weights.read(source, stored, DType::float32);
    return true;
  }

  void read_parameter(const Tag& layer) {
    const Source source = Wiring::output_of(layer);
    const Tag& data = layer.child("data");
    const std::string name = input_names_[source.value()] = unused_name(source.public_name());
    network_->inputs.push_back({name, known_type(data["element_type"]), extents_of(data, "shape")});
    parameters_.push_back(layer.integer("id"));
  }

  void read_result(const Tag& layer) {
    const Source source = wiring_.input_of(layer);
    const std::string value = value_of(source);
    std::string name = best_name(layer.get("output_names"), source.public_name());
    const bool is_first_as_input =
        name == value && std::ranges::count(network_->outputs, name, &Port::name) == 0;
    if (!is_first_as_input) {
      name = unused_name(name);
      network_->layers.push_back({.type = "Identity", .inputs = {value}, .outputs = {name}});
    }
    network_->outputs.push_back(port_of(name, *source.port));
    results_.push_back(layer.integer("id"));
  }

  Layer read_layer(const Tag& tag) {
    Layer layer{.type = tag["type"], .name = std::string(tag.get("name")), .spelling = tag["type"]};
    if (layer.name.empty()) layer.name = tag["id"];
    for (const Source& input : wiring_.inputs_of(tag)) layer.inputs.push_back(value_of(input));
    for (const Source& output : Wiring::outputs_of(tag)) layer.outputs.push_back(output.value());
    for (const auto& [name, written] : data_of(tag).attributes) {
      Attribute& attribute = layer.attributes[name] = attribute_of(written);
      if (name == "equation") attribute.texts = {written};
      if (name == "destination_type" || name == "output_type") known_type(written);
    }
    if (layer.type == "ReadValue" || layer.type == "Assign") note_state(tag, layer);
    find_rule(tag, layer);
    // Under ONNX's name it counts as a layer that reads no elements. No other may pass for ONNX's.
    layer.type = layer.type == "ShapeOf" ? "Shape" : "openvino." + layer.type;
    return layer;
  }

  void find_rule(const Tag& tag, Layer& layer) const {
    const std::string_view version = tag["version"];
    const Index opset =
        version.starts_with("opset") ? parse_integer(version.substr(5)).value_or(0) : 0;
    layer.rule = rule_named(layer.type);
    if (opset < 1 || opset > last_opset) {
      lack(fmt::format("{} of {}", printable(layer.type), printable(version)));
    } else if (!layer.rule) {
      lack(printable(layer.type));
    } else {
      note_lacks(layer, reading_->model.lacks);
      layer.attributes["opset"].integers = {opset};
      read_bodies(tag, layer,
                  [&](const Tag& body) { return GraphReader(body, *reading_, true).read(); });
    }
  }

  void note_state(const Tag& tag, Layer& layer) {
    if (is_body_) return lack(layer.type + " within a body");
    const Tag& data = tag.child("data");
    const std::string& variable = data["variable_id"];
    if (layer.inputs.size() > 1) tag.fail("a variable's layer has at most one input");
    if (layer.type == "Assign") {
      if (!assigned_.emplace(variable, value_of(wiring_.input_of(tag))).second) {
        tag.fail(fmt::format("the variable {} is assigned twice", quote(variable)));
      }
      return;
    }
    read_.emplace(variable, Wiring::output_of(tag).value());
    layer.inputs.resize(1);
    layer.inputs.push_back(old_value_of(variable));
    if (!data.has("variable_shape")) return;
    // Without an initial value it begins as zeros, and with no entries along a free axis.
    std::vector<Index>& shape = (layer.attributes["variable_shape"] = {}).integers;
    for (const Extent& extent :
         extents_of(data, "variable_shape").value_or(std::vector<Extent>(1))) {
      shape.push_back(extent.size.value_or(0));
    }
  }

  static std::string old_value_of(const std::string& variable) {
    return fmt::format("{}old {}", '\0', variable);
  }

  void add_state() {
    for (const auto& [variable, value] : read_) {
      reading_->model.variables.push_back(variable);
      network_->inputs.push_back({old_value_of(variable), {}, {}});
      network_->outputs.push_back({assigned_.try_emplace(variable, value).first->second, {}, {}});
    }
  }

  Wiring wiring_;
  Reading* reading_;
  bool is_body_;
  std::shared_ptr<Network> network_ = std::make_shared<Network>();
  std::vector<Index> parameters_;
  std::vector<Index> results_;
  std::set<std::string> port_names_;
  std::map<std::string, Index> copies_;
  std::map<std::string, std::string> input_names_;  ///< by their values
  std::map<std::string, std::string> read_;         ///< each variable's value before the run
  std::map<std::string, std::string> assigned_;     ///< and after it
};

ModelFile read_net(const Tag& net, WeightFile weights) {
  if (lower_case(net.name) != "net") {
    throw InputError("it is XML, but no OpenVINO model; give the file that save_model wrote");
  }
  if (const Index version = net.integer("version"); version != 10 && version != 11) {
    throw InputError(fmt::format(
        "it is an IR of version {}, and Vicinal reads 10 and 11; convert the model again",
        version));
  }
  Reading reading{std::move(weights)};
  reading.model.opset = onnx_opset;
  if (net.find("pre-process") != nullptr) reading.model.lacks.insert("the section pre-process");
  const Body whole = GraphReader(net, reading, false).read();
  if (whole.results.empty()) net.fail("the model has no Result");
  reading.model.network = std::move(*whole.network);
  return std::move(reading.model);
}

}  // namespace

ModelFile read_ir(const MappedFile& file) {
  try {
    return read_net(parse_xml(file.text(), "model"), WeightFile(file.path()));
  } catch (const InputError& error) {
    file.fail(error.what());
  }
}

ModelFile read_ir(std::string_view layers, Storage weights) {
  return read_net(parse_xml(layers, "model"), WeightFile(std::move(weights)));
}

}  // namespace vicinal::imported::openvino
