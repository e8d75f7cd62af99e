// How people and spreadsheets spell one cell of a table.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/io/text_options.hpp"

namespace vicinal {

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

/// A number as a spreadsheet shows it: $1,200.50, 10%, (3.00) or 39 848,5.
struct Amount {
  std::string number;  ///< with its sign, its decimal mark and any commas or points for thousands
  std::string_view unit;  ///< a currency, %, or empty
};

/// None for a word, and for a number that has nothing to take off.
std::optional<Amount> amount_in(std::string_view cell);

/// Several numbers in one cell, such as "0.5, 2" or [1 0 1]; none if it is anything else.
std::optional<std::vector<float>> parse_vector(std::string_view cell);

/// Of yes and no, or y and n.
std::optional<bool> parse_answer(std::string_view cell);

/// Whether it heads a row of totals.
bool is_total(std::string_view cell);

}  // namespace vicinal
