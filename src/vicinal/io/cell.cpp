#include "vicinal/io/cell.hpp"

#include <algorithm>
#include <string>

#include "vicinal/io/text.hpp"

namespace vicinal {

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

}  // namespace vicinal
