// ONNX's TensorProto, wherever it keeps its elements.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal::imported {

/// None for a type that Vicinal lacks.
std::optional<DType> dtype_of_onnx(Index code);
/// "the type float8e4m3fn".
std::string describe_onnx_type(Index code);

class TensorReader {
 public:
  /// Adds the types that it cannot read to `lacks`.
  TensorReader(const MappedFile& model, std::set<std::string>& lacks)
      : model_(&model), lacks_(&lacks) {}

  /// Its name, and the tensor unless its type is lacking. The message must lie in the model's file.
  std::pair<std::string, Tensor> read(std::string_view message);

 private:
  Storage external(const std::string& name,
                   const std::map<std::string_view, std::string_view>& entries, Index bytes);

  const MappedFile* model_;
  std::set<std::string>* lacks_;
  std::map<Path, MappedFile> files_;
};

}  // namespace vicinal::imported
