#include "vicinal/io/text.hpp"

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
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& c : lowered) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lowered;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 40;
  std::string quoted = "'";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool inside_character = (byte & 0xc0) == 0x80 && quoted.size() < longest + 4;
    if (quoted.size() > longest && !inside_character) return quoted + "...'";
    quoted += byte < 0x20 || byte == 0x7f ? '?' : c;
  }
  return quoted + "'";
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
