#include "vicinal/import/openvino/values.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/views.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported::openvino {
namespace {

Shape fixed_shape_of(const Tag& data) {
  Shape shape;
  for (const Extent& extent : extents_of(data, "shape").value_or(std::vector<Extent>(1))) {
    if (!extent.size) data.fail("a weight's shape must be fixed");
    shape.push_back(extent.size.value_or(0));
  }
  return shape;
}

}  // namespace

std::optional<DType> dtype_named(std::string_view name) {
  static const std::map<std::string, DType> dtypes{
      {"f16", DType::float16},   {"fp16", DType::float16}, {"f32", DType::float32},
      {"fp32", DType::float32},  {"f64", DType::float64},  {"fp64", DType::float64},
      {"bf16", DType::bfloat16}, {"bool", DType::boolean}, {"boolean", DType::boolean},
      {"i8", DType::int8},       {"i16", DType::int16},    {"i32", DType::int32},
      {"i64", DType::int64},     {"u8", DType::uint8},     {"u16", DType::uint16},
      {"u32", DType::uint32},    {"u64", DType::uint64}};
  const auto found = dtypes.find(lower_case(name));
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

bool is_open_type(std::string_view name) {
  const std::string lowered = lower_case(name);
  return lowered == "dynamic" || lowered == "undefined" || lowered == "unspecified";
}

std::vector<std::string> items_of(std::string_view list) {
  if (trim(list).empty()) return {};
  std::vector<std::string> items(1);
  for (const char c : list) {
    if (c != ',') {
      items.back() += c;
    } else if (items.back().ends_with('\\')) {
      items.back().back() = c;
    } else {
      items.emplace_back();
    }
  }
  for (std::string& item : items) item = std::string(trim(item));
  return items;
}

Attribute attribute_of(std::string_view written) {
  Attribute attribute;
  attribute.texts = items_of(lower_case(written));
  for (const std::string& item : attribute.texts) {
    const std::string_view number = item == "true" ? "1" : item == "false" ? "0" : item.c_str();
    if (const auto integer = parse_integer(number)) attribute.integers.push_back(*integer);
    if (const auto real = parse_real(number)) attribute.reals.push_back(*real);
  }
  if (attribute.integers.size() < attribute.texts.size()) attribute.integers.clear();
  if (attribute.reals.size() < attribute.texts.size()) attribute.reals.clear();
  return attribute;
}

std::optional<std::vector<Extent>> extents_of(const Tag& tag, std::string_view attribute) {
  std::string_view written = trim(tag[attribute]);
  if (written.starts_with('[') && written.ends_with(']')) {
    written = written.substr(1, written.size() - 2);
  }
  if (written == "...") return std::nullopt;
  std::vector<Extent> extents;
  for (const std::string& item : items_of(written)) {
    const bool is_free = item == "?" || item == "-1" || item.find("..") != std::string::npos;
    const std::optional<Index> size = is_free ? std::nullopt : parse_integer(item);
    if (!is_free && size.value_or(-1) < 0) tag.fail(quote(written) + " is no shape");
    extents.push_back({size, {}});
  }
  return extents;
}

Tensor WeightFile::read(const Tag& layer, DType stored, DType wanted) {
  const Tag& data = layer.child("data");
  const Shape shape = fixed_shape_of(data);
  const Index bytes = count_of(shape) * size_of(stored);
  if (bytes == 0) return Tensor::host(wanted, shape);
  if (!bytes_ && !is_there(path_)) {
    throw InputError(fmt::format("its weights are missing; put them in {}", path_.string()));
  }
  const Storage& all = bytes_ ? *bytes_ : bytes_.emplace(MappedFile(path_).storage());
  const Index offset = data.integer("offset");
  if (offset < 0 || data.integer("size") != bytes || offset > all.bytes - bytes) {
    data.fail(
        fmt::format("the weight {} takes {} bytes, but is said to be {} at {} in {}, which has {}",
                    quote(layer.get("name")), bytes, data.integer("size"), offset,
                    path_.filename().string(), all.bytes));
  }
  Tensor& held = known_[{offset, bytes, stored, wanted}];
  if (!held) {
    // A copy, since the user may convert to the same file again while this model is in use.
    const Tensor copy = Tensor::host(stored, {count_of(shape)});
    std::copy_n(all.data.get() + offset, bytes, copy.storage().data.get());
    held = cast(Array(copy), wanted).values();
  }
  return held.reshape(shape);
}

}  // namespace vicinal::imported::openvino
