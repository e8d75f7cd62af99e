#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/onnx/tensors.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {

const Array& Call::operator[](std::size_t input) const {
  require(has(input), "its input {} is missing", input + 1);
  return inputs[input];
}

const Attribute& Call::attribute(std::string_view name) const {
  const auto found = layer.attributes.find(name);
  require(found != layer.attributes.end(), "its attribute {} is missing", name);
  return found->second;
}

Index Call::integer(std::string_view name, std::optional<Index> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const std::vector<Index>& values = attribute(name).integers;
  require(values.size() == 1, "its attribute {} must be one integer", name);
  return values.front();
}

double Call::real(std::string_view name, double fallback) const {
  if (!has(name)) return fallback;
  const std::vector<double>& values = attribute(name).reals;
  require(values.size() == 1, "its attribute {} must be one float", name);
  return values.front();
}

std::vector<Index> Call::integers(std::string_view name, const std::vector<Index>& fallback) const {
  return has(name) ? attribute(name).integers : fallback;
}

std::vector<Index> Call::integers(std::size_t input, std::string_view name) const {
  return has(input) ? integers_of(inputs[input]) : integers(name);
}

Index Call::integer(std::size_t input) const {
  require((*this)[input].size() == 1, "its input {} must be one number", input + 1);
  return integers_of(inputs[input]).front();
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const std::vector<std::string>& texts = attribute(name).texts;
  const std::string text = texts.empty() ? "" : texts.front();
  const auto* found = std::ranges::find(choices, text);
  require(found != choices.end(), "Vicinal lacks its {} {}", name, quote(text));
  return *found;
}

DType Call::dtype(std::string_view name, DType fallback) const {
  const Index code = integer(name, 0);
  if (code == 0) return fallback;
  if (const auto chosen = dtype_of_onnx(code)) return *chosen;
  throw InputError("Vicinal lacks " + describe_onnx_type(code));
}

std::string Call::outside(Index extent) const {
  return fmt::format("{}: an index lies outside an axis of {} entries; check the inputs",
                     layer.title(), extent);
}

}  // namespace vicinal::imported
