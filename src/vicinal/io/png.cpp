#include "vicinal/io/png.hpp"

#include <string>

#include <zlib.h>

#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

std::string big_endian(std::uint32_t number) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes.push_back(static_cast<char>(number >> shift));
  return bytes;
}

void write_png_chunk(OutputFile& file, const char* kind, const std::string& data) {
  const std::string named = kind + data;
  const auto check = crc32_z(0, reinterpret_cast<const Bytef*>(named.data()), named.size());
  file.write(big_endian(data.size()) + named + big_endian(check));
}

}  // namespace

void write_png(const Path& path, const Image& image) {
  std::vector<Bytef> rows;
  for (Index i = 0; const Rgb& pixel : image.pixels) {
    if (i++ % image.width == 0) rows.push_back(0);  // the row's filter: none
    rows.insert(rows.end(), pixel.begin(), pixel.end());
  }
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, rows.data(), rows.size()) != Z_OK) {
    throw MemoryError("there is no memory to pack a picture");
  }
  packed.resize(size);

  OutputFile file(path);
  file.write("\x89PNG\r\n\x1a\n");
  const std::string eight_bit_rgb{8, 2, 0, 0, 0};
  write_png_chunk(
      file, "IHDR",
      big_endian(image.width) + big_endian(image.pixels.size() / image.width) + eight_bit_rgb);
  write_png_chunk(file, "IDAT", packed);
  write_png_chunk(file, "IEND", "");
  file.commit();
}

}  // namespace vicinal
