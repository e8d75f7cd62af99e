// Rows and fields of text. Every text format reads through this, so all take quotes, comments and
// numbers alike, and all name the line in their errors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/core/error.hpp"
#include "vicinal/io/cell.hpp"
#include "vicinal/io/text_stream.hpp"
#include "vicinal/io/time.hpp"

namespace vicinal {

/// What becomes of a line that starts with # or %.
enum class Comments : std::uint8_t {
  skipped,
  read,       ///< as a row
  ambiguous,  ///< skipped, but an error if it could be a row
};

struct Dialect {
  static constexpr char blanks = ' ';  ///< any run of spaces and tabs
  static constexpr char undivided = '\n';

  char delimiter = blanks;
  Index columns = 0;  ///< the most that a row may fill; 0 for any number
  Comments comments = Comments::skipped;
  char comment_letter = 0;  ///< that also starts a comment, as a word of its own
  bool keeps_blank_lines = false;
  /// With the mark stated, the other one groups thousands. Without, 1,234 may be an error.
  std::optional<Decimal> decimal = {};
  bool has_decimal_commas = false;  ///< as far as has been seen
  bool has_decimal_points = false;
};

/// What becomes of the white space just inside a field's quotes.
enum class Padding : std::uint8_t { trimmed, kept };

/// The error of a quote that is still open where the text ends.
class OpenQuote : public InputError {
 public:
  using InputError::InputError;
};

struct TypedBatch;

/// Walks a block of text, or a batch of a typed table. What it is given must outlive it.
class Row {
 public:
  Row(const Path& path, const Dialect& dialect, const TextBlock& block);
  Row(const Path& path, const Dialect& dialect, const TypedBatch& batch);

  /// Moves to the next row that is neither blank nor a comment; false after the last.
  bool next() {
    return batch_ != nullptr ? ++line_ < next_line_ : split_digits() || next_of_any_form();
  }

  /// Of a typed table, the row from 1.
  Index line() const { return line_; }
  /// Where in the block the row starts, and where the next line does.
  Index begin() const { return start_ - first_; }
  Index end() const { return at_ - first_; }
  std::string_view rest() const { return {at_, last_}; }
  Index most_rows_left() const;

  /// Of all its fields, and of those up to the last that is not empty.
  Index size() const { return size_; }
  Index filled() const;
  /// Trimmed and without its quotes; empty beyond the last.
  std::string_view field(Index i) const { return i < size() ? cell(i).text : ""; }
  bool is_quoted(Index i) const { return i < size() && cell(i).is_quoted; }
  /// The value of a field of digits alone, and otherwise -1.
  Index digits(Index i) const { return i < size() ? cell(i).digits : -1; }

  /// Any number in the file's spelling; true and false are 1 and 0.
  std::optional<double> number(Index i) const;
  std::optional<Index> whole(Index i) const;
  std::optional<std::vector<float>> vector(Index i) const;
  /// In seconds. Without an order, a date that may have either is an error.
  std::optional<double> time(Index i, std::optional<DateOrder> order) const;
  /// The same, only if its column has the type of a time.
  std::optional<double> typed_time(Index i) const;
  /// As it was before it was quoted, or guarded by `csv_field`. It may be kept in `spare`.
  std::string_view unquoted(Index i, std::string& spare, Padding padding = Padding::trimmed) const;

  // `what` names the field in errors: "the source".

  Index integer(Index i, std::string_view what, Index least, Index most) const;
  float real(Index i, std::string_view what, bool may_be_infinite = false) const;
  /// `unquoted`, if that is fit to be a name.
  std::string_view text(Index i, std::string_view what, std::string& spare,
                        Padding padding = Padding::trimmed) const;

  /// Throws the InputError "PATH line N: cause".
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void reject(Index i, std::string_view what, std::string_view wanted) const;

 private:
  struct Field {
    std::string_view text;
    Index digits = -1;
    bool is_quoted = false;
  };

  /// A typed cell as text, which is made when it is first asked for.
  struct Spelling {
    Index line = 0;
    std::string text;
  };

  const Field& cell(Index i) const { return batch_ == nullptr ? fields_[i] : typed_field(i); }
  const Field& typed_field(Index i) const;
  Index typed_row() const;
  std::string_view typed_text(Index i) const;
  std::optional<double> typed_number(Index i) const;
  bool ends_field(char c) const;
  const char* after_padding(const char* at) const;
  bool split_digits();
  bool next_of_any_form();
  void split();
  void add(const Field& field);
  const char* add_field(const char* start);
  const char* add_quoted(const char* start);
  void leave_line(const char* at);
  void skip_comment();
  std::string_view padded_field(Index i) const;
  std::optional<double> bare_number(std::string_view text) const;
  std::optional<double> marked_number(std::string_view text) const;

  const Path* path_;
  const Dialect* dialect_;
  const char* first_ = nullptr;
  const char* last_ = nullptr;
  const char* start_ = nullptr;
  const char* at_ = nullptr;
  Index line_;
  Index next_line_;
  mutable std::vector<Field> fields_ = std::vector<Field>(4);  ///< it never shrinks
  Index size_ = 0;
  const TypedBatch* batch_ = nullptr;
  mutable std::vector<Spelling> spellings_;
};

/// "PATH line N", or of a typed table "PATH row N".
std::string place_in(const Path& path, Index line);
[[noreturn]] void fail_at(const Path& path, Index line, std::string_view cause);

/// Walks the rest of a file on all threads: see `TextStream::each_block`.
void each_block_of_rows(TextStream& stream, const Dialect& dialect,
                        const std::function<Commit(Row&)>& parse, FilePart part = {});

/// The same on this thread alone, for formats whose rows depend on those before.
void each_row(TextStream& stream, const Dialect& dialect,
              const std::function<void(const Row&)>& take);

/// Calls `take` on the next row, and moves past it. False if there is none.
bool take_row(TextStream& stream, const Dialect& dialect,
              const std::function<void(const Row&)>& take);

}  // namespace vicinal
