// How people and spreadsheets spell one cell of a table.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace vicinal {

enum class Decimal : std::uint8_t { point, comma };

inline bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

/// #N/A and the like start as a comment does, but stand for a row that must not vanish.
bool is_spreadsheet_error(std::string_view text);
/// Whether a cell says that there is no value: empty, NaN, NA and the like.
bool is_missing(std::string_view cell);
/// Whether it is a number such as -0,5, with that mark and not the other.
bool has_decimal(std::string_view cell, char mark);
/// Whether it reads as thousands too, such as 1,234.
bool is_grouped(std::string_view cell, char mark);

/// The number, given its decimal mark. The other mark groups thousands.
std::optional<double> parse_with(std::string_view text, Decimal mark);

}  // namespace vicinal
