#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace vicinal {

/// Turns text into UTF-8, piece by piece.
class TextDecoder {
 public:
  /// `encoding` is as iconv names it.
  explicit TextDecoder(const char* encoding);

  /// Appends to `text`, and keeps a character that is cut for the next call. False if the bytes are
  /// not in that encoding.
  bool decode(std::string_view bytes, std::string& text);
  bool is_inside_character() const { return !waiting_.empty(); }

 private:
  std::shared_ptr<void> converter_;
  std::string waiting_;
};

}  // namespace vicinal
