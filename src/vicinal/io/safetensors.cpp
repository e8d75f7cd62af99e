#include "vicinal/io/safetensors.hpp"

#include <cstring>

#include <fmt/format.h>

#include "vicinal/io/json.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using nlohmann::json;

constexpr Index length_bytes = 8;
constexpr const char* metadata_key = "__metadata__";

Tensor read_tensor(const MappedFile& file, std::string_view data, const std::string& name,
                   const json& entry) {
  const auto dtype = entry.at("dtype").get<std::string>();
  if (dtype != "F32") {
    file.fail(
        fmt::format("tensor {} is of type {}; save it as float32", quote(name), quote(dtype)));
  }
  Shape shape;
  for (const json& extent : entry.at("shape").get_ref<const json::array_t&>()) {
    shape.push_back(count_in(extent));
  }
  const Index begin = count_in(entry.at("data_offsets").at(0));
  const Index end = count_in(entry.at("data_offsets").at(1));
  // In floating point, since a damaged shape may overflow any integer.
  double bytes = sizeof(float);
  for (const Index extent : shape) {
    bytes *= extent < 0 || extent > Index{1} << 48 ? NAN : static_cast<double>(extent);
  }
  if (begin < 0 || end < begin || end > std::ssize(data) ||
      bytes != static_cast<double>(end - begin)) {
    file.fail(fmt::format("tensor {} is cut short or damaged; copy the file again", quote(name)));
  }
  Tensor tensor = Tensor::host(DType::float32, shape);
  std::memcpy(tensor.data<float>(), data.data() + begin, end - begin);
  return tensor;
}

}  // namespace

NamedTensors read_safetensors(const Path& path, std::string_view passed_over) {
  constexpr std::string_view not_safetensors =
      "this is not a whole safetensors file; name the model.safetensors that training wrote";
  const MappedFile file(path);
  const std::string_view text = file.text();
  Index length = -1;
  if (std::ssize(text) >= length_bytes) std::memcpy(&length, text.data(), length_bytes);
  if (length < 0 || length > std::ssize(text) - length_bytes) file.fail(not_safetensors);

  NamedTensors contents;
  try {
    const json header = json::parse(text.substr(length_bytes, length));
    if (!header.is_object()) file.fail(not_safetensors);
    for (const auto& [name, entry] : header.items()) {
      if (name == metadata_key) {
        entry.get_to(contents.metadata);
      } else if (passed_over.empty() || !name.ends_with(passed_over)) {
        contents.tensors[name] = read_tensor(file, text.substr(length_bytes + length), name, entry);
      }
    }
  } catch (const json::exception&) {
    file.fail(not_safetensors);
  }
  return contents;
}

void write_safetensors(OutputFile& file, const NamedTensors& contents) {
  json header = {{metadata_key, contents.metadata}};
  Index offset = 0;
  for (const auto& [name, tensor] : contents.tensors) {
    const auto end = offset + static_cast<Index>(tensor.span<float>().size_bytes());
    header[name] = {{"dtype", "F32"}, {"shape", tensor.shape()}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  const Index length = round_up(std::ssize(text), length_bytes);
  text.resize(length, ' ');
  file.write({reinterpret_cast<const char*>(&length), length_bytes});
  file.write(text);
  for (const auto& [name, tensor] : contents.tensors) file.write(tensor);
  file.commit();
}

}  // namespace vicinal
