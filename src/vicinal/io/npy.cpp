#include "vicinal/io/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/byte_stream.hpp"
#include "vicinal/io/decoder.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

static_assert(std::endian::native == std::endian::little, "stored arrays are little-endian");

constexpr std::string_view damaged = "the .npy header is damaged; save the array again";

char kind_of(DType dtype) {
  if (dtype == DType::bfloat16) throw InputError("a .npy file cannot hold bfloat16");
  return is_real(dtype) ? 'f' : dtype == DType::boolean ? 'b' : is_unsigned(dtype) ? 'u' : 'i';
}

/// What follows `'key':` in the header's dictionary, or nothing.
std::string_view value_of(std::string_view header, std::string_view key) {
  const auto colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
}

}  // namespace

NpyFile::NpyFile(const Path& path, const ReadObserver& observer)
    : NpyFile(unpacked(path, observer)) {}

NpyFile::NpyFile(MappedFile file) : file_(std::move(file)) {
  const std::string_view text = file_.text();
  if (!text.starts_with(npy_magic)) fail("this is not a .npy array; write it with numpy.save");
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
  size_ = held / item_bytes_;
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

  parse_type(type.starts_with('[') ? type : type.substr(1, type.find(type[0], 1) - 1));

  shape = shape.substr(1, shape.find(')') - 1);
  while (!trim(shape).empty()) {
    const std::string_view item = shape.substr(0, shape.find(','));
    const auto extent = parse_integer(trim(item.substr(0, item.find('L'))));  // as Python 2 wrote
    if (!extent || *extent < 0 || *extent > Index{1} << 48 || shape_.size() == 64) fail(damaged);
    shape_.push_back(*extent);
    shape.remove_prefix(std::min(shape.size(), item.size() + 1));
  }
  fortran_order_ &= shape_.size() > 1;
}

void NpyFile::parse_type(std::string_view type) {
  if (type.size() > 1 && type[1] == 'O') {
    fail(
        "it holds pickled objects, which could run code and are never read; save plain integers "
        "or floats");
  }
  const Index count = type.size() > 2 ? parse_integer(type.substr(2)).value_or(0) : 0;
  if (count > 0 && count <= most_name_bytes) {
    swapped_ = type[0] == '>';
    kind_ = type[1];
    item_bytes_ = kind_ == 'U' ? 4 * count : count;
    const bool is_whole = kind_ == 'b' || kind_ == 'i' || kind_ == 'u';
    if (holds_strings() || (is_whole && std::has_single_bit(std::uint64_t(count)) && count <= 8)) {
      return;
    }
    if (kind_ == 'f' && (count == 2 || count == 4 || count == 8 || count == sizeof(long double))) {
      return;
    }
  }
  fail(fmt::format("its elements are of type {}; save plain integers or floats", quote(type)));
}

const std::byte* NpyFile::element(Index position) const {
  Index stored = fortran_order_ ? 0 : position;
  for (Index axis = std::ssize(shape_) - 1; fortran_order_ && axis >= 0; --axis) {
    stored = stored * shape_[axis] + position % shape_[axis];
    position /= shape_[axis];
  }
  return file_.storage().data.get() + data_offset_ + stored * item_bytes_;
}

std::uint64_t NpyFile::bits(Index position) const {
  const auto load = [at = element(position)](auto word) -> std::uint64_t {
    std::memcpy(&word, at, sizeof(word));
    return word;
  };
  const std::uint64_t word = item_bytes_ == 8   ? load(std::uint64_t{})
                             : item_bytes_ == 4 ? load(std::uint32_t{})
                             : item_bytes_ == 2 ? load(std::uint16_t{})
                                                : load(std::uint8_t{});
  return swapped_ ? __builtin_bswap64(word) >> (64 - 8 * item_bytes_) : word;
}

double NpyFile::real(Index position) const {
  if (holds_strings()) fail("it holds text; save numbers");
  if (kind_ == 'i') return static_cast<double>(whole(position));
  if (kind_ != 'f') return static_cast<double>(bits(position));
  if (item_bytes_ == 2) return from_float16(static_cast<std::uint16_t>(bits(position)));
  if (item_bytes_ == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(bits(position)));
  if (item_bytes_ == 8) return std::bit_cast<double>(bits(position));
  std::array<std::byte, sizeof(long double)> bytes{};
  std::copy_n(element(position), bytes.size(), bytes.begin());
  if (swapped_) std::ranges::reverse(bytes);
  return static_cast<double>(std::bit_cast<long double>(bytes));
}

Index NpyFile::whole(Index position) const {
  if (kind_ == 'i') {
    const Index unused = 64 - 8 * item_bytes_;
    return static_cast<Index>(bits(position) << unused) >> unused;
  }
  if (kind_ == 'u' && std::in_range<Index>(bits(position))) {
    return static_cast<Index>(bits(position));
  }
  if (const auto value = exact_integer(real(position))) return *value;
  fail(fmt::format("element {} is {}; use whole numbers", position, real(position)));
}

StringList NpyFile::strings(Index first, Index count, Index stride) const {
  StringList list;
  std::optional<TextDecoder> decoder;
  if (kind_ == 'U') decoder.emplace(swapped_ ? "UTF-32BE" : "UTF-32LE");
  for (Index position = first; position < first + count * stride; position += stride) {
    if (!holds_strings()) {
      list.push_back(kind_ == 'u' ? std::to_string(bits(position))
                                  : std::to_string(whole(position)));
      continue;
    }
    const std::string_view bytes(reinterpret_cast<const char*>(element(position)), item_bytes_);
    std::string text(decoder ? "" : bytes);
    if (decoder ? !decoder->decode(bytes, text) : !is_utf8(text)) {
      fail(fmt::format("element {} is not Unicode text; save the array again", position));
    }
    list.push_back(trim(text.c_str()));  // NOLINT(*-redundant-string-cstr): zeros pad it
  }
  return list;
}

template <class T>
void NpyFile::convert(Index first, const Tensor& tensor) const {
  T* values = tensor.data<T>();
  parallel_attempts(tensor.size(), 1 << 16, [&](Index begin, Index end) {
    for (Index i = first + begin; i < first + end; ++i) {
      if constexpr (std::is_integral_v<T>) {
        const Index value = whole(i);
        if (!std::in_range<T>(value)) {
          fail(fmt::format("element {} is {}; use whole numbers that fit in {}", i, value,
                           name_of(tensor.dtype())));
        }
        values[i - first] = static_cast<T>(value);
      } else {
        values[i - first] = static_cast<T>(real(i));
      }
    }
  });
}

Tensor NpyFile::read(DType dtype, ItemRange positions) const {
  const Storage elements = file_.storage().from(data_offset_ + positions.first * item_bytes_);
  if (kind_ == kind_of(dtype) && item_bytes_ == size_of(dtype) && !swapped_ && !fortran_order_ &&
      reinterpret_cast<std::uintptr_t>(elements.data.get()) % item_bytes_ == 0) {
    return {elements, Layout::contiguous(dtype, {positions.size()})};
  }
  Tensor tensor = Tensor::host(dtype, {positions.size()});
  switch (dtype) {
    case DType::int8:
      convert<std::int8_t>(positions.first, tensor);
      break;
    case DType::int32:
      convert<std::int32_t>(positions.first, tensor);
      break;
    case DType::int64:
      convert<std::int64_t>(positions.first, tensor);
      break;
    case DType::float32:
      convert<float>(positions.first, tensor);
      break;
    default:
      fail(fmt::format("it cannot be read as {}", name_of(dtype)));
  }
  return tensor;
}

Tensor NpyFile::read_as_stored() const {
  const auto* dtype = std::ranges::find_if(all_dtypes, [&](DType each) {
    return each != DType::bfloat16 && kind_of(each) == kind_ && size_of(each) == item_bytes_;
  });
  if (dtype == all_dtypes.end()) fail("it holds text or long doubles; save plain numbers");
  Tensor tensor = Tensor::host(*dtype, shape_);
  parallel_for(size_, 1 << 16, [&](Index i) {
    const std::uint64_t word = bits(i);
    std::memcpy(tensor.storage().data.get() + i * item_bytes_, &word, item_bytes_);
  });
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
  file.write(npy_magic);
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
