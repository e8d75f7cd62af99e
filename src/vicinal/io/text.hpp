// Words and numbers in text, whatever the locale.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// Without spaces, tabs and no-break spaces at either end.
std::string_view trim(std::string_view text);

/// Lowers ASCII letters only.
std::string lower_case(std::string_view text);

/// With ASCII for the full-width forms that East Asian keyboards type, and for the no-break space.
std::string with_narrow_letters(std::string_view text);

/// In quotes, shortened, and without control characters: fit for a one-line message.
std::string quote(std::string_view text);

/// With a question mark for each control character, and for each high byte of what is not UTF-8.
std::string printable(std::string_view text);

bool is_utf8(std::string_view text);

/// Any number, "nan" and "inf" included.
std::optional<double> parse_real(std::string_view text);

/// A whole number, also when written as "3.0" or "3e2".
std::optional<Index> parse_integer(std::string_view text);

/// The number if it is whole, and small enough that no other whole number rounds to it.
std::optional<Index> exact_integer(double number);

}  // namespace vicinal
