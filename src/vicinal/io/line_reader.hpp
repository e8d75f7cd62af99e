#pragma once

#include <string_view>
#include <vector>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// Walks a text file line by line and field by field. Every text format reads through it, so all
/// take a byte-order mark, any line ending and quotes alike, and all name the line in errors.
class LineReader {
 public:
  /// As a delimiter: any run of spaces and tabs.
  static constexpr char blanks = ' ';

  explicit LineReader(Path path);

  const MappedFile& file() const { return file_; }

  /// Moves to the next line; false at the end of the file.
  bool next_line();
  /// Moves to the next line that is neither blank nor a comment (# or %).
  bool next_content();
  std::string_view line() const { return line_; }

  /// Cuts the line into trimmed, unquoted fields. Empty ones at its end are dropped.
  void split(char delimiter);
  Index field_count() const { return std::ssize(fields_); }
  /// Empty beyond the last field.
  std::string_view field(Index i) const { return i < field_count() ? fields_[i] : ""; }

  /// A field as a number. `what` names it in the error: "the source".
  Index integer(Index i, std::string_view what) const;
  float finite(Index i, std::string_view what) const;

  /// Throws the InputError "PATH line N: cause".
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  [[noreturn]] void reject(Index i, std::string_view what, std::string_view wanted) const;

  MappedFile file_;
  std::string_view rest_;
  std::string_view line_;
  Index line_number_ = 0;
  std::vector<std::string_view> fields_;
};

}  // namespace vicinal
