// What a row's fields are worth, in the spelling of their file.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/io/csv.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/row.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// Most cells are such as -0.25. Up to 15 digits and a power of ten are both exact, so their
/// quotient is rounded as any parser would round it.
std::optional<double> short_decimal(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative ? 1 : 0);
  if (text.empty() || text.size() > 15 || !is_digit(text.back())) return std::nullopt;
  Index whole = 0;
  Index divisor = 0;
  for (const char c : text) {
    if (is_digit(c)) {
      whole = 10 * whole + (c - '0');
      divisor *= 10;
    } else if (c == '.' && divisor == 0) {
      divisor = 1;
    } else {
      return std::nullopt;
    }
  }
  return (is_negative ? -1.0 : 1.0) * static_cast<double>(whole) /
         static_cast<double>(std::max<Index>(divisor, 1));
}

}  // namespace

std::optional<double> Row::number(Index i) const {
  if (const auto value = batch_ != nullptr ? typed_number(i) : std::nullopt) return value;
  if (const Index value = digits(i); value >= 0) return static_cast<double>(value);
  const std::string_view text = field(i);
  if (dialect_->decimal != Decimal::comma && !dialect_->has_decimal_commas) {
    if (const auto value = short_decimal(text)) return value;
  }
  if (const auto value = bare_number(text)) return value;
  if (const auto amount = amount_in(text)) {
    const auto value = bare_number(amount->number);
    return value && amount->unit == "%" ? *value / 100 : value;
  }
  if (text.size() > 5) return std::nullopt;
  const std::string word = lower_case(text);
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return std::nullopt;
}

std::optional<double> Row::bare_number(std::string_view text) const {
  if (dialect_->decimal != Decimal::comma && !dialect_->has_decimal_commas) {
    if (const auto value = parse_real(text)) return value;
  }
  return marked_number(text);
}

std::optional<double> Row::marked_number(std::string_view text) const {
  const auto ask = [&] {
    fail(fmt::format("{} may have decimals or thousands; add --decimal comma or --decimal point",
                     quote(text)));
  };
  if (dialect_->decimal == Decimal::point) {
    return is_grouped(text, ',') ? parse_with(text, Decimal::point) : std::nullopt;
  }
  if (is_grouped(text, '.')) {
    if (!dialect_->decimal && text.find(',') == std::string_view::npos) ask();
    return parse_with(text, Decimal::comma);
  }
  if (!has_decimal(text, ',')) {
    return is_grouped(text, ',') ? parse_with(text, Decimal::point) : parse_real(text);
  }
  // Those who divide by semicolons do so because their commas are taken.
  const bool is_sure = dialect_->decimal || dialect_->has_decimal_commas ||
                       (dialect_->delimiter == ';' && !dialect_->has_decimal_points);
  if (!is_sure && is_grouped(text, ',')) ask();
  return parse_with(text, Decimal::comma);
}

std::optional<Index> Row::whole(Index i) const {
  if (const Index value = digits(i); value >= 0) return value;
  const auto value = number(i);
  return value ? exact_integer(*value) : std::nullopt;
}

std::optional<double> Row::time(Index i, std::optional<DateOrder> order) const {
  if (const auto seconds = typed_time(i)) return seconds;
  if (order) return parse_time(field(i), *order);
  DateEvidence evidence;
  evidence.add(field(i));
  if (evidence.is_open()) fail(fmt::format("{} {}", quote(field(i)), date_order_advice));
  return parse_time(field(i), evidence.order().value_or(DateOrder::dmy));
}

Index Row::integer(Index i, std::string_view what, Index least, Index most) const {
  const auto value = whole(i);
  if (!value) reject(i, what, "a whole number");
  if (*value < least || *value > most) {
    fail(fmt::format("{} is {}, out of range; use {} to {}", what, *value, least, most));
  }
  return *value;
}

float Row::real(Index i, std::string_view what, bool may_be_infinite) const {
  const auto value = static_cast<float>(number(i).value_or(NAN));
  if (std::isnan(value) || (std::isinf(value) && !may_be_infinite)) {
    reject(i, what, "a finite number such as 0.5");
  }
  return value;
}

std::string_view Row::padded_field(Index i) const {
  const std::string_view text = field(i);
  if (!is_quoted(i)) return text;
  if (batch_ != nullptr) return typed_text(i);
  const char* begin = text.data();
  const char* end = begin + text.size();
  while (begin[-1] != '"') --begin;
  while (*end != '"') ++end;
  return {begin, end};
}

std::string_view Row::unquoted(Index i, std::string& spare, Padding padding) const {
  std::string_view text = padding == Padding::kept ? padded_field(i) : field(i);
  if (batch_ != nullptr) return text;
  if (is_quoted(i) && text.find('"') != std::string_view::npos) {
    spare.clear();
    for (std::size_t at = 0; at < text.size(); at += text[at] == '"' ? 2 : 1) spare += text[at];
    text = spare;
  }
  return unguarded(text);
}

std::string_view Row::text(Index i, std::string_view what, std::string& spare,
                           Padding padding) const {
  if (digits(i) >= 0) return field(i);
  const std::string_view text = unquoted(i, spare, padding);
  if (std::ssize(text) > most_name_bytes) {
    fail(fmt::format("{} has {} bytes, and the limit is {}; shorten it", what, text.size(),
                     most_name_bytes));
  }
  if (!is_utf8(text) || text.find('\0') != std::string_view::npos) {
    fail(fmt::format("{} is {}, which is not UTF-8; save the file as UTF-8", what, quote(text)));
  }
  if (!is_quoted(i) && is_spreadsheet_error(text)) reject(i, what, "the value that belongs there");
  return text;
}

void Row::reject(Index i, std::string_view what, std::string_view wanted) const {
  fail(fmt::format("{} is {}; write {}", what, field(i).empty() ? "missing" : quote(field(i)),
                   wanted));
}

}  // namespace vicinal
