#include "vicinal/io/cell.hpp"

#include <algorithm>
#include <string>

#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using Signs = std::initializer_list<std::string_view>;

/// Takes the first of them that the text starts with, and gives it.
std::string_view take_first(std::string_view& text, Signs signs) {
  for (const std::string_view sign : signs) {
    if (!text.starts_with(sign)) continue;
    text.remove_prefix(sign.size());
    return sign;
  }
  return {};
}

std::string_view take_unit(std::string_view& text) {
  for (const std::string_view unit :
       {"%", "US$", "R$", "$", "€", "£", "¥", "₹", "₩", "₽", "USD", "EUR", "GBP", "CHF"}) {
    // Without a space, USD1 is a name.
    const bool is_code = unit.back() >= 'A' && unit.back() <= 'Z';
    const bool leads = unit != "%" && text.starts_with(unit);
    if (!leads && !text.ends_with(unit)) continue;
    const std::string_view rest = text.substr(leads ? unit.size() : 0, text.size() - unit.size());
    if (is_code && trim(rest) == rest) continue;
    text = trim(rest);
    return unit;
  }
  return {};
}

/// Without the spaces or apostrophes between its thousands.
std::string ungrouped(std::string_view text) {
  const auto leading_digits = [&] {
    return std::min(text.find_first_not_of("0123456789"), text.size());
  };
  std::string number;
  for (std::size_t size = leading_digits(); size > 0 && size <= 3; size = 3) {
    number += text.substr(0, size);
    text.remove_prefix(size);
    const std::string_view gap = take_first(text, {" ", "\u00a0", "\u202f", "\u2009", "'", "’"});
    if (gap.empty() || leading_digits() != 3) return number.append(gap).append(text);
  }
  return std::string(text);
}

}  // namespace

bool is_spreadsheet_error(std::string_view text) {
  for (const char* error : {"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"}) {
    if (text.starts_with(error)) return true;
  }
  return false;
}

std::optional<double> parse_with(std::string_view text, Decimal mark) {
  std::string plain(text);
  std::erase(plain, mark == Decimal::comma ? '.' : ',');
  std::ranges::replace(plain, ',', '.');
  return parse_real(plain);
}

bool is_missing(std::string_view cell) {
  if (cell.size() > 4) return false;
  const std::string word = lower_case(cell);
  return word.empty() || word == "nan" || word == "na" || word == "n/a" || word == "null";
}

bool has_decimal(std::string_view cell, char mark) {
  const std::size_t place = cell.find_first_of(",.");
  if (place == std::string_view::npos || place != cell.find_last_of(",.")) return false;
  return cell[place] == mark && place > 0 && place + 1 < cell.size() &&
         parse_with(cell, mark == ',' ? Decimal::comma : Decimal::point);
}

bool is_grouped(std::string_view cell, char mark) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  cell = cell.substr(0, cell.find(mark == ',' ? '.' : ','));
  if (cell.size() < 5 || cell.size() % 4 == 0 || cell.front() == '0') return false;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if ((cell.size() - i) % 4 == 0 ? cell[i] != mark : !is_digit(cell[i])) return false;
  }
  return true;
}

std::optional<Amount> amount_in(std::string_view cell) {
  constexpr std::size_t longest = 40;
  if (cell.size() > longest || std::ranges::none_of(cell, is_digit)) return std::nullopt;
  std::string_view text = cell;
  const bool is_bracketed = text.starts_with('(') && text.ends_with(')');
  if (is_bracketed) text = text.substr(1, text.size() - 2);
  const auto take_minus = [&] { return !take_first(text, {"-", "\u2212"}).empty(); };
  bool is_negative = is_bracketed || take_minus();
  const std::string_view unit = take_unit(text);
  is_negative = is_negative || take_minus();
  // (1,2) is a pair.
  if (is_bracketed && unit.empty() && text.find('.') == std::string_view::npos) return std::nullopt;

  const std::string number = (is_negative ? "-" : "") + ungrouped(text);
  const bool is_number = parse_real(number) || has_decimal(number, ',') ||
                         is_grouped(number, ',') || is_grouped(number, '.');
  return is_number && number != cell ? std::optional(Amount{number, unit}) : std::nullopt;
}

std::optional<std::vector<float>> parse_vector(std::string_view cell) {
  const bool is_bracketed = (cell.starts_with('[') && cell.ends_with(']')) ||
                            (cell.starts_with('(') && cell.ends_with(')'));
  if (is_bracketed) cell = cell.substr(1, cell.size() - 2);
  // Beside semicolons, a comma would be a decimal mark.
  const std::string_view gaps = cell.find(';') < cell.size() ? "; \t\r\n" : ", \t\r\n";
  std::vector<float> values;
  for (std::size_t at = cell.find_first_not_of(gaps); at < cell.size();) {
    const std::size_t end = cell.find_first_of(gaps, at);
    const auto value = parse_real(cell.substr(at, end - at));
    if (!value) return std::nullopt;
    values.push_back(static_cast<float>(*value));
    at = cell.find_first_not_of(gaps, end);
  }
  return values.size() > (is_bracketed ? 0 : 1) ? std::optional(values) : std::nullopt;
}

std::optional<bool> parse_answer(std::string_view cell) {
  if (cell.size() > 3) return std::nullopt;
  const std::string word = lower_case(cell);
  if (word == "yes" || word == "y") return true;
  return word == "no" || word == "n" ? std::optional(false) : std::nullopt;
}

bool is_total(std::string_view cell) {
  if (cell.ends_with(':')) cell.remove_suffix(1);
  if (cell.size() > 11) return false;
  const std::string word = lower_case(cell);
  return word == "total" || word == "totals" || word == "grand total" || word == "subtotal" ||
         word == "sum";
}

}  // namespace vicinal
