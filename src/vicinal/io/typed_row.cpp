// A row of a Parquet or Arrow file, as the fields that its CSV would have.
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/io/cell.hpp"
#include "vicinal/io/row.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/io/typed_table.hpp"

namespace vicinal {
namespace {

using ColumnType = TypedColumn::Type;

constexpr double microsecond = 1e-6;

}  // namespace

Row::Row(const Path& path, const Dialect& dialect, const TypedBatch& batch)
    : path_(&path),
      dialect_(&dialect),
      line_(batch.first_row),
      next_line_(line_ + batch.rows + 1),
      fields_(batch.columns.size()),
      size_(std::ssize(fields_)),
      batch_(&batch),
      spellings_(size_) {}

Index Row::typed_row() const {
  return line_ - batch_->first_row - 1;
}

Index Row::most_rows_left() const {
  return batch_ != nullptr ? next_line_ - line_ - 1 : count_lines({at_, last_});
}

std::string_view Row::typed_text(Index i) const {
  const TypedColumn& column = batch_->columns[i];
  const Index* ends = column.wholes + typed_row();
  return {column.text + ends[0], column.text + ends[1]};
}

const Row::Field& Row::typed_field(Index i) const {
  Field& field = fields_[i];
  auto& [line, text] = spellings_[i];
  if (std::exchange(line, line_) == line_) return field;
  const TypedColumn& column = batch_->columns[i];
  const Index row = typed_row();
  if (!column.has(row)) return field = {""};
  if (column.type == ColumnType::whole) {
    const fmt::format_int number(column.wholes[row]);
    return field = {text.assign(number.data(), number.size()),
                    std::max<Index>(column.wholes[row], -1)};
  }
  if (column.type == ColumnType::real) {
    const double value = column.reals[row];
    const auto whole = exact_integer(value);
    text = whole ? fmt::to_string(*whole) : std::isnan(value) ? "" : fmt::to_string(value);
  } else if (column.type == ColumnType::time) {
    text = spell_time(microsecond * static_cast<double>(column.wholes[row]));
  } else if (column.type == ColumnType::vector) {
    text = fmt::format("[{}]", fmt::join(column.items + column.wholes[row],
                                         column.items + column.wholes[row + 1], ", "));
  }
  const bool is_text = column.type == ColumnType::text;
  field = {is_text ? trim(typed_text(i)) : text, -1, is_text};
  if (std::ssize(field.text) <= std::numeric_limits<Index>::digits10 &&
      std::ranges::all_of(field.text, is_digit)) {
    field.digits = field.text.empty() ? -1 : 0;
    for (const char digit : field.text) field.digits = 10 * field.digits + (digit - '0');
  }
  return field;
}

std::optional<double> Row::typed_number(Index i) const {
  const TypedColumn& column = batch_->columns[i];
  if (!column.has(typed_row())) return std::nullopt;
  if (column.type == ColumnType::whole) return column.wholes[typed_row()];
  if (column.type == ColumnType::real) return column.reals[typed_row()];
  return std::nullopt;
}

std::optional<double> Row::typed_time(Index i) const {
  const TypedColumn* column = batch_ != nullptr ? &batch_->columns[i] : nullptr;
  if (column == nullptr || column->type != ColumnType::time || !column->has(typed_row())) return {};
  return microsecond * static_cast<double>(column->wholes[typed_row()]);
}

std::optional<std::vector<float>> Row::vector(Index i) const {
  const TypedColumn* column = batch_ != nullptr ? &batch_->columns[i] : nullptr;
  if (column == nullptr || column->type != ColumnType::vector || !column->has(typed_row())) {
    return parse_vector(field(i));
  }
  const Index* ends = column->wholes + typed_row();
  return std::vector(column->items + ends[0], column->items + ends[1]);
}

}  // namespace vicinal
