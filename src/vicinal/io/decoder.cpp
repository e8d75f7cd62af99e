#include "vicinal/io/decoder.hpp"

#include <cerrno>
#include <cstdint>

#include <fmt/format.h>
#include <iconv.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

TextDecoder::TextDecoder(const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw Error(fmt::format("this system's iconv lacks {}; save the text as UTF-8", encoding));
  }
  converter_ = {converter, iconv_close};
}

bool TextDecoder::decode(std::string_view bytes, std::string& text) {
  waiting_ += bytes;
  std::size_t left = waiting_.size();
  std::size_t room = 2 * left;
  text.resize(text.size() + room);
  char* from = waiting_.data();
  char* to = text.data() + text.size() - room;
  const bool is_valid = iconv(converter_.get(), &from, &left, &to, &room) == 0 || errno == EINVAL;
  text.resize(text.size() - room);
  waiting_.erase(0, waiting_.size() - left);
  return is_valid;
}

}  // namespace vicinal
