#include "vicinal/io/table.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

char find_delimiter(std::string_view line) {
  // A comma comes last, since it may be a decimal comma between the others.
  for (const char candidate : {';', '\t', ','}) {
    if (trim(line).find(candidate) != std::string_view::npos) return candidate;
  }
  return LineReader::blanks;
}

}  // namespace

Table::Table(Path path) : reader_(std::move(path)) {
  if (!read_row()) return;
  columns_ = reader_.field_count();
  for (Index i = 0; i < columns_; ++i) first_row_waits_ |= parse_real(reader_.field(i)).has_value();
  if (first_row_waits_) {
    // Columns of bare numbers are often lined up with a mixture of tabs and spaces.
    const bool has_comma = reader_.line().find(',') != std::string_view::npos;
    if (delimiter_ == '\t') delimiter_ = has_comma ? ',' : LineReader::blanks;
    reader_.split(delimiter_);
    columns_ = reader_.field_count();
    return;
  }
  for (Index i = 0; i < columns_; ++i) header_.push_back(lower_case(reader_.field(i)));
}

std::optional<Index> Table::find(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    const auto fits = [&](std::string_view column) {
      return name.ends_with('*') ? column.starts_with(name.substr(0, name.size() - 1))
                                 : column == name;
    };
    const auto count = std::ranges::count_if(header_, fits);
    if (count > 1) {
      reader_.file().fail(fmt::format("{} columns are named '{}'; keep one", count, name));
    }
    if (count == 1) return std::ranges::find_if(header_, fits) - header_.begin();
  }
  return std::nullopt;
}

bool Table::next() {
  if (std::exchange(first_row_waits_, false)) return true;
  if (!read_row()) return false;
  if (reader_.field_count() > columns_) {
    reader_.fail(fmt::format("it has {} fields where the first row has {}; give all rows the same",
                             reader_.field_count(), columns_));
  }
  return true;
}

bool Table::read_row() {
  while (reader_.next_content()) {
    if (columns_ == 0) delimiter_ = find_delimiter(reader_.line());
    reader_.split(delimiter_);
    if (reader_.field_count() > 0) return true;
  }
  return false;
}

}  // namespace vicinal
