// The wire format of Protocol Buffers, read in place.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "vicinal/core/base.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal::imported {

/// Goes through the fields of one message.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool next() {
    if (rest_.empty()) return false;
    const std::uint64_t tag = take_varint(rest_);
    number_ = tag >> 3;
    wire_ = static_cast<Wire>(tag & 7);
    if (number_ == 0) fail();
    if (wire_ == Wire::varint) {
      varint_ = take_varint(rest_);
    } else if (wire_ == Wire::sized) {
      bytes_ = take(take_varint(rest_));
    } else if (wire_ == Wire::fixed32 || wire_ == Wire::fixed64) {
      bytes_ = take(wire_ == Wire::fixed32 ? 4 : 8);
    } else {
      fail();
    }
    return true;
  }

  std::uint64_t number() const { return number_; }

  Index integer() const {
    if (wire_ != Wire::varint) fail();
    return static_cast<Index>(varint_);
  }

  /// Of a string or a message.
  std::string_view bytes() const {
    if (wire_ != Wire::sized) fail();
    return bytes_;
  }

  // A list comes packed in one field, or as a field for each number.

  void append_to(std::vector<Index>& list) const {
    if (wire_ == Wire::varint) return list.push_back(integer());
    for (std::string_view rest = bytes(); !rest.empty();) {
      list.push_back(static_cast<Index>(take_varint(rest)));
    }
  }

  template <class Real>
  void append_to(std::vector<double>& list) const {
    if (wire_ == Wire::varint || bytes_.size() % sizeof(Real) != 0) fail();
    for (std::size_t first = 0; first < bytes_.size(); first += sizeof(Real)) {
      Real value = 0;
      std::memcpy(&value, &bytes_[first], sizeof(Real));
      list.push_back(value);
    }
  }

  [[noreturn]] static void fail() {
    throw InputError("it is cut short, or is no ONNX model; copy or export it again");
  }

 private:
  enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

  static std::uint64_t take_varint(std::string_view& rest) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest.front());
      rest.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    fail();
  }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
  std::uint64_t number_ = 0;
  Wire wire_ = Wire::varint;
  std::uint64_t varint_ = 0;
  std::string_view bytes_;
};

}  // namespace vicinal::imported
