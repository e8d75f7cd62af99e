#pragma once

#include <cstdint>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

enum class FileKind : std::uint8_t { npy, npz, matrix_market, text };

/// By its content, under any gzip. Throws an InputError if it is none of them.
FileKind kind_of_file(const Path& path);

}  // namespace vicinal
