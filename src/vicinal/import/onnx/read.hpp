#pragma once

#include "vicinal/import/network.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal::imported {

inline constexpr int oldest_opset = 7;
inline constexpr int newest_opset = 29;

/// Throws an InputError if the file is damaged. What Vicinal lacks is only listed.
ModelFile read_onnx(const Path& path);

}  // namespace vicinal::imported
