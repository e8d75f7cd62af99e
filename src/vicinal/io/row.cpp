#include "vicinal/io/row.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include <fmt/format.h>

#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/io/typed_table.hpp"

namespace vicinal {
namespace {

bool ends_line(char c) {
  return c == '\n' || c == '\r';
}

bool is_blank(char c) {
  return c == ' ' || c == '\t';
}

const char* line_end(const char* at) {
  while (!ends_line(*at)) ++at;
  return at;
}

struct Digits {
  int length = 0;
  Index value = 0;
};

constexpr auto powers_of_ten =
    std::to_array<Index>({1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000});

/// Those with which the next eight bytes start.
Digits digits_at(const char* at) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, at, sizeof(word));
  word ^= '0' * ones;
  // Adding 118 sets the top bit of a byte that is over 9.
  const int length = std::countr_zero(((word + 118 * ones) | word) & (128 * ones)) / 8;
  if (length == 0) return {};
  // Neighbours merge into numbers of two digits, of four, and of eight.
  word <<= 64 - 8 * length;
  word = (10 * word + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (100 * word + (word >> 16)) & 0x0000ffff0000ffff;
  return {length, static_cast<Index>((10'000 * word + (word >> 32)) & 0xffffffff)};
}

}  // namespace

Row::Row(const Path& path, const Dialect& dialect, const TextBlock& block)
    : path_(&path),
      dialect_(&dialect),
      first_(block.text.data()),
      last_(first_ + block.text.size()),
      start_(first_),
      at_(first_),
      line_(block.first_line),
      next_line_(line_) {}

inline bool Row::ends_field(char c) const {
  return c == dialect_->delimiter || ends_line(c) ||
         (c == '\t' && dialect_->delimiter == Dialect::blanks);
}

inline const char* Row::after_padding(const char* at) const {
  while (*at == ' ' || (*at == '\t' && dialect_->delimiter != '\t')) ++at;
  return at;
}

// Most large files are short numbers with one delimiter between them. Such a row is read eight
// bytes at a time, since a branch for each digit is mispredicted as the numbers vary in length.
bool Row::split_digits() {
  const char delimiter = dialect_->delimiter;
  const Index most = dialect_->columns > 0 ? std::min(dialect_->columns, std::ssize(fields_))
                                           : std::ssize(fields_);
  Field* fields = fields_.data();
  const char* at = at_;
  for (Index count = 0; count < most && last_ - at > 16; ++at) {
    const Digits high = digits_at(at);
    const Digits low = high.length == 8 ? digits_at(at + 8) : Digits{};
    const int length = high.length + low.length;
    if (length == 0) return false;
    fields[count++] = {{at, at + length}, high.value * powers_of_ten[low.length] + low.value};
    at += length;
    if (ends_line(*at)) {
      size_ = count;
      start_ = at_;
      line_ = next_line_;
      leave_line(at);
      return true;
    }
    if (*at != delimiter && (*at != '\t' || delimiter != Dialect::blanks)) return false;
  }
  return false;
}

bool Row::next_of_any_form() {
  while (at_ != last_) {
    start_ = at_;
    line_ = next_line_;
    const char* first = after_padding(at_);
    if ((*first == '#' || *first == '%') && dialect_->comments != Comments::read &&
        !is_spreadsheet_error({first, last_})) {
      skip_comment();
      continue;
    }
    if (*first != 0 && *first == dialect_->comment_letter && ends_field(first[1])) {
      leave_line(line_end(first));
      continue;
    }
    split();
    const Index count = filled();
    if (dialect_->columns > 0 && count > dialect_->columns) {
      fail(fmt::format("it has {} fields where the table has {}; give all rows the same", count,
                       dialect_->columns));
    }
    // pandas writes "" for a missing value in a table of one column.
    if (count > 0 || dialect_->keeps_blank_lines || (dialect_->columns == 1 && is_quoted(0))) {
      return true;
    }
  }
  return false;
}

void Row::skip_comment() {
  const char* first = after_padding(at_);
  const char* end = line_end(first);
  if (dialect_->comments == Comments::ambiguous && first + 1 < end && !is_blank(first[1])) {
    const Dialect plain{.delimiter = dialect_->delimiter, .comments = Comments::read};
    Row row(*path_, plain, {{first, end + 1}, line_});
    row.split();
    if (row.filled() == dialect_->columns) {
      fail(fmt::format("{} may be a comment or a name; add --comments yes or --comments no",
                       quote(row.field(0))));
    }
  }
  leave_line(end);
}

// The text ends with a line, so no loop here needs to look out for its end.
void Row::split() {
  size_ = 0;
  const char* at = at_;
  for (;; ++at) {
    const char* start = at = after_padding(at);
    if (dialect_->delimiter == Dialect::blanks && ends_line(*at)) break;
    std::uint64_t value = 0;
    for (; is_digit(*at); ++at) value = 10 * value + (*at - '0');
    if (at != start && at - start <= std::numeric_limits<Index>::digits10 && ends_field(*at)) {
      add({{start, at}, static_cast<Index>(value)});
    } else {
      at = *start == '"' ? add_quoted(start) : add_field(start);
    }
    if (ends_line(*at)) break;
    if (size() == most_fields) {
      fail(fmt::format("it has more fields than the limit of {}; save it as .npy", most_fields));
    }
  }
  leave_line(at);
}

inline void Row::add(const Field& field) {
  if (size_ == std::ssize(fields_)) fields_.resize(2 * size_);
  fields_[size_++] = field;
}

const char* Row::add_field(const char* start) {
  const bool by_blanks = dialect_->delimiter == Dialect::blanks;
  const auto starts_comment = [&](const char* at) {
    return *at == '#' && at - start_ > 1 && is_blank(at[-1]) &&
           (is_blank(at[1]) || ends_line(at[1])) &&
           (by_blanks || parse_real(trim({start, at})).has_value());
  };
  const char* at = start;
  // NetworkX writes an edge's attributes as a dictionary, blanks and all.
  if (by_blanks && size() == 2 && *at == '{') at = line_end(at);
  // The characters of a number neither end a line nor start a comment.
  while (*at >= '-' && *at <= '9' && *at != dialect_->delimiter) ++at;
  while (!ends_field(*at) && !starts_comment(at)) ++at;
  if (!by_blanks || at != start) add({trim({start, at})});
  return ends_field(*at) ? at : line_end(at);
}

const char* Row::add_quoted(const char* start) {
  const char* close = std::find(start + 1, last_, '"');
  while (close != last_ && close[1] == '"') close = std::find(close + 2, last_, '"');
  if (close == last_) {
    throw OpenQuote(
        fmt::format("{} line {}: a quote is never closed; close it", path_->string(), line_));
  }
  next_line_ += count_lines({start, close});
  add({.text = trim({start + 1, close}), .is_quoted = true});
  const char* at = dialect_->delimiter == Dialect::blanks ? close + 1 : after_padding(close + 1);
  if (!ends_field(*at)) fail("text follows a closing quote; write a quote inside quotes as \"\"");
  return at;
}

inline void Row::leave_line(const char* at) {
  at_ = at + (*at == '\r' && at + 1 != last_ && at[1] == '\n' ? 2 : 1);
  ++next_line_;
}

Index Row::filled() const {
  Index count = size();
  while (count > 0 && field(count - 1).empty()) --count;
  return count;
}

void Row::fail(std::string_view cause) const {
  fail_at(*path_, line_, cause);
}

std::string place_in(const Path& path, Index line) {
  const bool is_typed = is_there(path) && !is_folder(path) && typed_format_of(path);
  return fmt::format("{} {} {}", path.string(), is_typed ? "row" : "line", line);
}

void fail_at(const Path& path, Index line, std::string_view cause) {
  throw InputError(fmt::format("{}: {}", place_in(path, line), cause));
}

void each_block_of_rows(TextStream& stream, const Dialect& dialect,
                        const std::function<Commit(Row&)>& parse, FilePart part) {
  // A quoted field may hold line breaks, at which a block must not end.
  const auto whole_rows = [&](std::string_view text) {
    if (text.find('"') == std::string_view::npos) return std::ssize(text);
    Row row(stream.path(), dialect, {text});
    try {
      while (row.next()) {
      }
    } catch (const OpenQuote&) {
      return row.begin();
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the parser meets it in its turn
    }
    return std::ssize(text);
  };
  stream.each_block(
      [&](const TextBlock& block) {
        Row row(stream.path(), dialect, block);
        return parse(row);
      },
      whole_rows, part);
}

void each_row(TextStream& stream, const Dialect& dialect,
              const std::function<void(const Row&)>& take) {
  constexpr Index bytes = 1 << 20;
  for (TextBlock block = stream.peek(bytes); !block.text.empty(); block = stream.peek(bytes)) {
    for (Row row(stream.path(), dialect, block); row.next();) take(row);
    stream.skip(std::ssize(block.text));
  }
}

bool take_row(TextStream& stream, const Dialect& dialect,
              const std::function<void(const Row&)>& take) {
  for (TextBlock block = stream.peek(0); !block.text.empty(); block = stream.peek(0)) {
    Row row(stream.path(), dialect, block);
    const bool is_found = row.next();
    if (is_found) take(row);
    stream.skip(row.end());
    if (is_found) return true;
  }
  return false;
}

}  // namespace vicinal
