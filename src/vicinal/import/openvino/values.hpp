// How an IR writes types, shapes, attributes and weights.
#pragma once

#include <optional>
#include <tuple>

#include "vicinal/import/network.hpp"
#include "vicinal/io/mapped_file.hpp"
#include "vicinal/io/xml.hpp"

namespace vicinal::imported::openvino {

/// Of "f32" or "FP32". None for a type that Vicinal lacks, and for one that is left open.
std::optional<DType> dtype_named(std::string_view name);
bool is_open_type(std::string_view name);

/// The parts between commas. A comma after a backslash is a part of a name.
std::vector<std::string> items_of(std::string_view list);

/// An IR gives no attribute a type, so this is read in every way that it can be.
Attribute attribute_of(std::string_view written);

/// Of "1,3,?,2..8". A size that is not fixed has none, and "..." gives no shape at all.
std::optional<std::vector<Extent>> extents_of(const Tag& tag, std::string_view attribute);

/// The .bin file beside a model, which is opened once a weight needs it.
class WeightFile {
 public:
  explicit WeightFile(Path model) : path_(std::move(model.replace_extension(".bin"))) {}
  explicit WeightFile(Storage bytes) : path_("memory"), bytes_(std::move(bytes)) {}

  /// Of a Const layer whose elements are `stored`, as a `wanted`.
  Tensor read(const Tag& layer, DType stored, DType wanted);

 private:
  Path path_;
  std::optional<Storage> bytes_;
  /// Equal weights are written once, and so are held once.
  std::map<std::tuple<Index, Index, DType, DType>, Tensor> known_;
};

}  // namespace vicinal::imported::openvino
