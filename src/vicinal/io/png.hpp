// Pictures as PNG.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "vicinal/io/output_file.hpp"

namespace vicinal {

using Rgb = std::array<std::uint8_t, 3>;

struct Image {
  Index width = 0;
  std::vector<Rgb> pixels = {};  ///< row by row, from the top
};

void write_png(const Path& path, const Image& image);

}  // namespace vicinal
