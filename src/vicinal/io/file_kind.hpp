#pragma once

#include <cstdint>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

enum class FileKind : std::uint8_t { npy, npz, matrix_market, table };

/// What becomes of text that looks like a format that Vicinal does not read.
enum class Foreign : std::uint8_t { refused, allowed };

/// By its content, under any gzip. Throws an InputError if it is none of them.
FileKind kind_of_file(const Path& path, Foreign foreign = Foreign::refused);

}  // namespace vicinal
