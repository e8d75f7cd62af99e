// The table of an IR's ops. Wherever one means what an op of ONNX means, its rule calls that op's.
#pragma once

#include <concepts>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported::openvino {

/// The one in which these rules speak.
inline constexpr int onnx_opset = 21;

/// An attribute for an op of ONNX.
struct Setting {
  std::string name;
  Attribute value;

  Setting(const char* key, std::integral auto one)
      : Setting(key, std::vector{static_cast<Index>(one)}) {}
  Setting(const char* key, std::vector<Index> integers);
  Setting(const char* key, double real);
  Setting(const char* key, std::string_view text);
  Setting(const char* key, Attribute attribute);
};

using Settings = std::vector<Setting>;

/// What ONNX's op gives. Its messages name the layer of `call`.
Arrays onnx_outputs(const Call& call, std::string_view type, Arrays inputs,
                    const Settings& settings, std::size_t count);
Array onnx(const Call& call, std::string_view type, Arrays inputs, const Settings& settings = {});

/// A vector of int64, as an input.
Array list_of(const std::vector<Index>& values);
/// A scalar: the least of that type for Join::max, and the greatest for Join::min.
Array extreme_of_nothing(DType dtype, Join join);

/// The IR's opset that the layer is from.
Index opset_of(const Call& call);
/// An attribute's integers, of which it may have none.
std::vector<Index> list_in(const Call& call, std::string_view name);
DType type_in(const Call& call, std::string_view name, std::optional<DType> fallback = {});
/// The one value of an input.
double real_in(const Call& call, std::size_t input);
/// An input's axes, in order and each once.
Axes axes_at(const Call& call, std::size_t input);

Rules elementwise_ops();
Rules shape_ops();
Rules index_ops();
Rules reduction_ops();
Rules window_ops();
Rules image_ops();
Rules prior_ops();
Rules detection_ops();
Rules recurrent_ops();
Rules control_ops();

/// Null if there is none.
const Rule* rule_named(std::string_view type);

/// The table of the ops that can be run, in Markdown.
std::string describe_ir_ops();

}  // namespace vicinal::imported::openvino
