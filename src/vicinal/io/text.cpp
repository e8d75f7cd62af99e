#include "vicinal/io/text.hpp"

#include <bit>
#include <charconv>
#include <cmath>

namespace vicinal {
namespace {

template <class Number>
std::optional<Number> parse(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || stop != text.end()) return std::nullopt;
  return number;
}

}  // namespace

std::string_view trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t'; };
  constexpr std::string_view no_break = "\xc2\xa0";
  while (!text.empty() && (blank(text.front()) || text.starts_with(no_break))) {
    text.remove_prefix(blank(text.front()) ? 1 : 2);
  }
  while (!text.empty() && (blank(text.back()) || text.ends_with(no_break))) {
    text.remove_suffix(blank(text.back()) ? 1 : 2);
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& c : lowered) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lowered;
}

std::string with_narrow_letters(std::string_view text) {
  std::string narrow;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("\u00a0")) {
      narrow += ' ';
      ++i;
      continue;
    }
    // U+FF01 to U+FF5E are in the order of ASCII's ! to ~.
    const std::string_view letter = text.substr(i, 3);
    const bool is_wide = letter.size() == 3 && letter >= "\uff01" && letter <= "\uff5e";
    narrow += is_wide ? static_cast<char>(' ' + (letter[1] & 1) * 64 + (letter[2] & 63)) : text[i];
    i += is_wide ? 2 : 0;
  }
  return narrow;
}

std::string printable(std::string_view text) {
  const bool is_text = is_utf8(text);
  std::string shown(text);
  for (char& c : shown) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f || (byte > 0x7f && !is_text)) c = '?';
  }
  return shown;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 40;
  std::string quoted = "'";
  for (const char c : printable(text)) {
    const bool inside_character = (c & 0xc0) == 0x80 && quoted.size() < longest + 4;
    if (quoted.size() > longest && !inside_character) return quoted + "...'";
    quoted += c;
  }
  return quoted + "'";
}

bool is_utf8(std::string_view text) {
  for (std::size_t i = 0; i < text.size();) {
    const auto first = static_cast<unsigned char>(text[i++]);
    const int length = std::countl_one(first);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    char32_t code = first & (0x7f >> length);
    for (int more = 1; more < length; ++more) {
      if (i == text.size() || (text[i] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[i++] & 0x3f);
    }
    const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
    if (code < least || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
  }
  return true;
}

std::optional<double> parse_real(std::string_view text) {
  return parse<double>(text);
}

std::optional<Index> parse_integer(std::string_view text) {
  if (const auto whole = parse<Index>(text)) return whole;
  const auto real = parse<double>(text);
  return real ? exact_integer(*real) : std::nullopt;
}

std::optional<Index> exact_integer(double number) {
  if (std::abs(number) < 0x1p53 && number == std::floor(number)) return static_cast<Index>(number);
  return std::nullopt;
}

}  // namespace vicinal
