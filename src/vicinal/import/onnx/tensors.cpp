#include "vicinal/import/onnx/tensors.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "vicinal/import/array.hpp"
#include "vicinal/import/onnx/wire.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

constexpr auto onnx_types = std::to_array<std::string_view>(
    {"undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
     "int32",          "int64",      "string",         "bool",       "float16",   "float64",
     "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
     "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
     "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"});

struct TensorFields {
  std::string name;
  Index type = 0;
  Shape shape;
  std::optional<std::string_view> raw;
  std::vector<Index> integers;  ///< also the bits of 16-bit floats
  std::vector<double> reals;
  std::map<std::string_view, std::string_view> external;
  bool is_external = false;
};

TensorFields tensor_fields(std::string_view message) {
  TensorFields tensor;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        field.append_to(tensor.shape);
        break;
      case 2:
        tensor.type = field.integer();
        break;
      case 4:
        field.append_to<float>(tensor.reals);
        break;
      case 5:
      case 7:
      case 11:
        field.append_to(tensor.integers);
        break;
      case 8:
        tensor.name = field.bytes();
        break;
      case 9:
        tensor.raw = field.bytes();
        break;
      case 10:
        field.append_to<double>(tensor.reals);
        break;
      case 13: {
        std::array<std::string_view, 2> entry;
        for (Fields part(field.bytes()); part.next();) {
          entry.at(part.number() == 1 ? 0 : 1) = part.bytes();
        }
        tensor.external[entry[0]] = entry[1];
        break;
      }
      case 14:
        tensor.is_external = field.integer() == 1;
        break;
      default:
        break;
    }
  }
  return tensor;
}

void require_count(const TensorFields& fields, std::size_t held, Index wanted, const char* unit) {
  if (std::cmp_equal(held, wanted)) return;
  throw InputError(
      fmt::format("the weight {} of shape {} needs {} {}, but has {}; export the model again",
                  quote(fields.name), to_string(fields.shape), wanted, unit, held));
}

Tensor tensor_of_list(const TensorFields& fields, DType dtype) {
  const bool has_reals = is_real(dtype) && !is_16_bit(dtype);
  require_count(fields, has_reals ? fields.reals.size() : fields.integers.size(),
                count_of(fields.shape), "values");
  Tensor tensor = Tensor::host(dtype, fields.shape);
  if (dtype == DType::float32) {
    std::ranges::transform(fields.reals, tensor.data<float>(),
                           [](double value) { return static_cast<float>(value); });
  }
  if (dtype == DType::float64) std::ranges::copy(fields.reals, tensor.data<double>());
  for (Index i = 0; !has_reals && i < tensor.size(); ++i) {
    std::memcpy(tensor.storage().data.get() + i * size_of(dtype), &fields.integers[i],
                size_of(dtype));
  }
  return tensor;
}

/// A copy, since the user may export to the same file again while this model is in use.
Tensor tensor_at(const Storage& bytes, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::host(dtype, shape);
  std::copy_n(bytes.data.get(), tensor.size() * size_of(dtype), tensor.storage().data.get());
  return tensor;
}

/// Also through links. A hub's cache links both the model and its data into one other folder.
bool lies_beside(const Path& file, const Path& model) {
  const auto resolved = [](const Path& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
  };
  const auto is_under = [&](const Path& folder) {
    const Path way = resolved(file).lexically_relative(folder);
    return !way.empty() && *way.begin() != "..";
  };
  return is_under(resolved(std::filesystem::absolute(model).parent_path())) ||
         is_under(resolved(model).parent_path());
}

}  // namespace

std::optional<DType> dtype_of_onnx(Index code) {
  if (code < 0 || code >= std::ssize(onnx_types)) return std::nullopt;
  const auto* found = std::ranges::find(all_dtypes, onnx_types.at(code),
                                        [](DType dtype) { return name_of(dtype); });
  return found == all_dtypes.end() ? std::nullopt : std::optional(*found);
}

std::string describe_onnx_type(Index code) {
  return "the type " + (code >= 0 && code < std::ssize(onnx_types)
                            ? std::string(onnx_types.at(code))
                            : std::to_string(code));
}

std::pair<std::string, Tensor> TensorReader::read(std::string_view message) {
  const TensorFields fields = tensor_fields(message);
  const std::optional<DType> dtype = dtype_of_onnx(fields.type);
  if (!dtype) {
    lacks_->insert(describe_onnx_type(fields.type));
    return {fields.name, {}};
  }
  const Index bytes = count_of(fields.shape) * size_of(*dtype);
  if (bytes == 0) return {fields.name, Tensor::host(*dtype, fields.shape)};
  if (fields.is_external) {
    return {fields.name,
            tensor_at(external(fields.name, fields.external, bytes), *dtype, fields.shape)};
  }
  if (!fields.raw) return {fields.name, tensor_of_list(fields, *dtype)};
  require_count(fields, fields.raw->size(), bytes, "bytes");
  return {fields.name, tensor_at(model_->storage().from(fields.raw->data() - model_->text().data()),
                                 *dtype, fields.shape)};
}

Storage TensorReader::external(const std::string& name,
                               const std::map<std::string_view, std::string_view>& entries,
                               Index bytes) {
  const auto entry = [&](std::string_view key, std::string_view fallback) {
    return entries.contains(key) ? entries.at(key) : fallback;
  };
  const std::string_view written = entry("location", "");
  const Path path = model_->path().parent_path() / written;
  if (Path(written).is_absolute() || written.find('\0') != std::string_view::npos ||
      !lies_beside(path, model_->path())) {
    throw InputError(
        fmt::format("the weight {} is said to be in {}, which is outside the model's folder; "
                    "export it with its data beside it",
                    quote(name), quote(written)));
  }
  const MappedFile& file = files_.try_emplace(path, path).first->second;
  const Index offset = parse_integer(entry("offset", "0")).value_or(-1);
  const Index length = parse_integer(entry("length", std::to_string(bytes))).value_or(-1);
  if (offset < 0 || length != bytes || offset > file.storage().bytes - bytes) {
    throw InputError(
        fmt::format("the weight {} takes {} bytes, but is said to be {} at {} in {}, which has {}; "
                    "copy or export the model again",
                    quote(name), bytes, length, offset, quote(written), file.storage().bytes));
  }
  return file.storage().from(offset);
}

}  // namespace vicinal::imported
