#include "vicinal/io/line_reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// A spreadsheet's error starts with # too, and stands for a row that must not vanish.
bool is_comment(std::string_view line) {
  for (const char* error : {"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"}) {
    if (line.starts_with(error)) return false;
  }
  return line.front() == '#' || line.front() == '%';
}

}  // namespace

LineReader::LineReader(Path path) : file_(std::move(path)), rest_(file_.text()) {
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  if (rest_.starts_with("\xff\xfe") || rest_.starts_with("\xfe\xff")) {
    file_.fail("the text is in UTF-16; save it as UTF-8");
  }
  if (rest_.starts_with("\x1f\x8b")) file_.fail("the file is compressed; unpack it with gunzip");
  if (rest_.substr(0, 4096).find('\0') != std::string_view::npos) {
    file_.fail("this is neither UTF-8 text nor a .npy array; save it as one of those");
  }
}

bool LineReader::next_line() {
  if (rest_.empty()) return false;
  const auto end = std::ranges::find_if(rest_, [](char c) { return c == '\n' || c == '\r'; });
  line_ = rest_.substr(0, end - rest_.begin());
  rest_.remove_prefix(line_.size());
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
  ++line_number_;
  return true;
}

bool LineReader::next_content() {
  while (next_line()) {
    const std::string_view content = trim(line_);
    if (!content.empty() && !is_comment(content)) return true;
  }
  return false;
}

void LineReader::split(char delimiter) {
  const auto ends_field = [&](char c) {
    return c == delimiter || (delimiter == blanks && c == '\t');
  };
  fields_.clear();
  for (std::size_t begin = 0; begin < line_.size();) {
    std::size_t end = begin;
    bool in_quotes = false;
    for (; end < line_.size() && (in_quotes || !ends_field(line_[end])); ++end) {
      if (line_[end] == '"') in_quotes = !in_quotes;
    }
    if (in_quotes) fail("a quote is not closed; close it on the same line");
    std::string_view text = trim(line_.substr(begin, end - begin));
    const bool between_blanks = delimiter == blanks && text.empty();
    if (text.starts_with('"') && text.ends_with('"')) text = trim(text.substr(1, text.size() - 2));
    if (!between_blanks) fields_.push_back(text);
    begin = end + 1;
  }
  while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
}

Index LineReader::integer(Index i, std::string_view what) const {
  const auto number = parse_integer(field(i));
  if (!number) reject(i, what, "a whole number");
  return *number;
}

float LineReader::finite(Index i, std::string_view what) const {
  const auto number = parse_real(field(i));
  if (!number || std::isnan(*number) || std::abs(*number) > std::numeric_limits<float>::max()) {
    reject(i, what, "a finite number such as 0.5");
  }
  return static_cast<float>(*number);
}

void LineReader::reject(Index i, std::string_view what, std::string_view wanted) const {
  fail(fmt::format("{} is {}; write {}", what, field(i).empty() ? "missing" : quote(field(i)),
                   wanted));
}

void LineReader::fail(std::string_view cause) const {
  throw InputError(fmt::format("{} line {}: {}", file_.path().string(), line_number_, cause));
}

}  // namespace vicinal
