#include "vicinal/import/openvino/rules.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/openvino/values.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported::openvino {
namespace {

const Families& ir_families() {
  static const Families families{
      {"elementwise", elementwise_ops()}, {"shapes", shape_ops()},
      {"indices", index_ops()},           {"reductions, norms and products", reduction_ops()},
      {"windows", window_ops()},          {"images", image_ops()},
      {"prior boxes", prior_ops()},       {"detection", detection_ops()},
      {"recurrent", recurrent_ops()},     {"control and state", control_ops()}};
  return families;
}

}  // namespace

Setting::Setting(const char* key, std::vector<Index> integers) : name(key) {
  value.integers = std::move(integers);
}

Setting::Setting(const char* key, double real) : name(key) {
  value.reals = {real};
}

Setting::Setting(const char* key, std::string_view text) : name(key) {
  value.texts.emplace_back(text);
}

Setting::Setting(const char* key, Attribute attribute) : name(key), value(std::move(attribute)) {}

Arrays onnx_outputs(const Call& call, std::string_view type, Arrays inputs,
                    const Settings& settings, std::size_t count) {
  Layer layer{.type = std::string(type),
              .name = call.layer.name,
              .outputs = std::vector<std::string>(count, "wanted"),
              .spelling = call.layer.spelling};
  for (const Setting& setting : settings) layer.attributes[setting.name] = setting.value;
  return rule_in(rule_families(), type)
      ->lower({layer, std::move(inputs), onnx_opset, call.run_subgraph})
      .arrays;
}

Array onnx(const Call& call, std::string_view type, Arrays inputs, const Settings& settings) {
  return onnx_outputs(call, type, std::move(inputs), settings, 1).front();
}

Array list_of(const std::vector<Index>& values) {
  return Array(Tensor::of(values));
}

Array extreme_of_nothing(DType dtype, Join join) {
  return reduce(filled(dtype, {0}, 0), {0}, join).reshape({});
}

Index opset_of(const Call& call) {
  return call.integer("opset");
}

std::vector<Index> list_in(const Call& call, std::string_view name) {
  if (!call.has(name)) return {};
  const Attribute& list = call.attribute(name);
  require(list.integers.size() == list.texts.size(), "its attribute {} must be integers", name);
  return list.integers;
}

DType type_in(const Call& call, std::string_view name, std::optional<DType> fallback) {
  if (fallback && !call.has(name)) return *fallback;
  const std::vector<std::string>& texts = call.attribute(name).texts;
  const std::string text = texts.size() == 1 ? texts.front() : "";
  if (const auto dtype = dtype_named(text)) return *dtype;
  throw InputError(fmt::format("Vicinal lacks its {} {}", name, quote(text)));
}

double real_in(const Call& call, std::size_t input) {
  require(call[input].size() == 1, "its input {} must be one number", input + 1);
  return reals_of(call[input]).front();
}

Axes axes_at(const Call& call, std::size_t input) {
  std::set<Index> axes;
  for (const Index axis : integers_of(call[input])) axes.insert(axis_in(axis, call[0].rank()));
  return {axes.begin(), axes.end()};
}

const Rule* rule_named(std::string_view type) {
  return rule_in(ir_families(), type);
}

std::string describe_ir_ops() {
  return table_of(ir_families());
}

}  // namespace vicinal::imported::openvino
