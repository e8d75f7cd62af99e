// The safetensors format, for float32 tensors.
#pragma once

#include <map>
#include <string>

#include "vicinal/io/output_file.hpp"

namespace vicinal {

struct NamedTensors {
  std::map<std::string, Tensor> tensors;  ///< contiguous, on the host
  std::map<std::string, std::string> metadata;
};

/// Tensors whose names end in `passed_over` are left out, and may be of any type.
NamedTensors read_safetensors(const Path& path, std::string_view passed_over = {});

/// Writes and commits the file.
void write_safetensors(OutputFile& file, const NamedTensors& contents);

}  // namespace vicinal
