#pragma once

#include "vicinal/import/network.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal::imported {

/// ONNX or OpenVINO's IR, by what the file holds. Throws an InputError if it is damaged. What
/// Vicinal lacks is only listed.
ModelFile read_model(const Path& path);

}  // namespace vicinal::imported
