#include "vicinal/io/npy.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

static_assert(std::endian::native == std::endian::little, "stored arrays are little-endian");

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::string_view damaged = "the .npy header is damaged; save the array again";

char kind_of(DType dtype) {
  if (is_narrow(dtype)) throw InputError("narrow floats are read and written as float32");
  return dtype == DType::float32 ? 'f' : 'i';
}

/// What follows `'key':` in the header's dictionary, or nothing.
std::string_view value_of(std::string_view header, std::string_view key) {
  const auto colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
}

}  // namespace

NpyFile::NpyFile(Path path) : file_(std::move(path)) {
  const std::string_view text = file_.text();
  if (!text.starts_with(magic)) fail("this is not a .npy array; write it with numpy.save");
  if (text.size() < 12) fail(damaged);
  const int version = static_cast<unsigned char>(text[6]);
  if (version < 1 || version > 3) fail(damaged);
  const Index length_bytes = version == 1 ? 2 : 4;
  Index length = 0;
  std::memcpy(&length, &text[8], length_bytes);
  data_offset_ = 8 + length_bytes + length;
  if (data_offset_ > std::ssize(text)) fail(damaged);
  parse_header(text.substr(8 + length_bytes, length));

  // In floating point, since a damaged shape may overflow any integer.
  auto promised = static_cast<double>(item_bytes_);
  for (const Index extent : shape_) promised *= static_cast<double>(extent);
  const Index held = std::ssize(text) - data_offset_;
  if (promised != static_cast<double>(held)) {
    fail(fmt::format("its shape {} takes {:.0f} bytes, but it holds {}; save the array again",
                     to_string(shape_), promised, held));
  }
}

void NpyFile::parse_header(std::string_view header) {
  const std::string_view type = value_of(header, "descr");
  const std::string_view order = value_of(header, "fortran_order");
  std::string_view shape = value_of(header, "shape");
  fortran_order_ = order.starts_with("True");
  if (type.size() < 5 || (!fortran_order_ && !order.starts_with("False")) ||
      !shape.starts_with('(') || shape.find(')') == std::string_view::npos) {
    fail(damaged);
  }

  swapped_ = type[1] == '>';
  kind_ = type[2];
  item_bytes_ = type[3] - '0';
  const bool known_size = item_bytes_ == 2 || item_bytes_ == 4 || item_bytes_ == 8 ||
                          (item_bytes_ == 1 && kind_ != 'f');
  if (type[4] != type[0] || std::string_view("biuf").find(kind_) == std::string_view::npos ||
      !known_size) {
    fail(fmt::format("its elements are of type {}; save plain integers or floats",
                     quote(type.substr(1, type.find(type[0], 1) - 1))));
  }

  shape = shape.substr(1, shape.find(')') - 1);
  while (!trim(shape).empty()) {
    const std::string_view item = shape.substr(0, shape.find(','));
    const auto extent = parse_integer(trim(item));
    if (!extent || *extent < 0) fail(damaged);
    shape_.push_back(*extent);
    shape.remove_prefix(std::min(shape.size(), item.size() + 1));
  }
  fortran_order_ &= shape_.size() > 1;
}

Index NpyFile::stored_position(Index position) const {
  if (!fortran_order_) return position;
  Index stored = 0;
  for (Index axis = std::ssize(shape_) - 1; axis >= 0; --axis) {
    stored = stored * shape_[axis] + position % shape_[axis];
    position /= shape_[axis];
  }
  return stored;
}

double NpyFile::element(Index position) const {
  const std::byte* at =
      file_.storage().data.get() + data_offset_ + stored_position(position) * item_bytes_;
  std::uint64_t bits = 0;
  for (Index i = 0; i < item_bytes_; ++i) {
    bits = bits << 8 | static_cast<std::uint64_t>(at[swapped_ ? i : item_bytes_ - 1 - i]);
  }
  if (kind_ == 'i') {
    const Index unused = 64 - 8 * item_bytes_;
    return static_cast<double>(static_cast<Index>(bits << unused) >> unused);
  }
  if (kind_ != 'f') return static_cast<double>(bits);
  if (item_bytes_ == 2) return from_float16(static_cast<std::uint16_t>(bits));
  if (item_bytes_ == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return std::bit_cast<double>(bits);
}

template <class T>
void NpyFile::convert(const Tensor& tensor) const {
  const auto fits = [](double value) {
    if constexpr (std::is_integral_v<T>) {
      const auto whole = exact_integer(value);
      return whole && std::in_range<T>(*whole);
    }
    return true;
  };
  T* values = tensor.data<T>();
  std::atomic<bool> all_fit = true;
  parallel_for(tensor.size(), 1 << 16, [&](Index i) {
    const double value = element(i);
    if (fits(value)) {
      values[i] = static_cast<T>(value);
    } else {
      all_fit.store(false, std::memory_order_relaxed);
    }
  });
  if (all_fit) return;
  Index first = 0;
  while (fits(element(first))) ++first;
  fail(fmt::format("element {} is {}; use whole numbers that fit in {}", first, element(first),
                   name_of(tensor.dtype())));
}

Tensor NpyFile::read(DType dtype) const {
  if (kind_ == kind_of(dtype) && item_bytes_ == size_of(dtype) && !swapped_ && !fortran_order_ &&
      data_offset_ % item_bytes_ == 0) {
    return {file_.storage().from(data_offset_), Layout::contiguous(dtype, shape_)};
  }
  Tensor tensor = Tensor::host(dtype, shape_);
  switch (dtype) {
    case DType::int8:
      convert<std::int8_t>(tensor);
      break;
    case DType::int32:
      convert<std::int32_t>(tensor);
      break;
    case DType::int64:
      convert<std::int64_t>(tensor);
      break;
    default:
      convert<float>(tensor);
      break;
  }
  return tensor;
}

void write_npy_header(OutputFile& file, DType dtype, const Shape& shape) {
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", kind_of(dtype),
                  size_of(dtype), fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The elements start on a multiple of 64 bytes.
  constexpr Index preamble = 10;
  header.resize(round_up(preamble + std::ssize(header) + 1, 64) - preamble, ' ');
  header.back() = '\n';
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(header.size() & 255),
                                               static_cast<char>(header.size() >> 8)};
  file.write(magic);
  file.write({version_and_length.data(), version_and_length.size()});
  file.write(header);
}

void write_npy(OutputFile& file, const Tensor& tensor) {
  write_npy_header(file, tensor.dtype(), tensor.shape());
  file.write(tensor);
  file.commit();
}

void write_npy(const Path& path, const Tensor& tensor) {
  OutputFile file(path);
  write_npy(file, tensor);
}

}  // namespace vicinal
