#include "vicinal/io/output_table.hpp"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/io/csv.hpp"

namespace vicinal {
namespace {

std::optional<TypedFormat> typed_format_named(std::string_view extension) {
  if (extension == ".parquet") return TypedFormat::parquet;
  if (extension == ".arrow" || extension == ".feather") return TypedFormat::arrow;
  return std::nullopt;
}

void append_cell(std::string& text, const OutputColumn& column, Index row) {
  const auto end = std::back_inserter(text);
  if (const auto* whole = std::get_if<OutputColumn::Whole>(&column.cell)) {
    if (const auto value = (*whole)(row)) text += fmt::format_int(*value).c_str();
  } else if (const auto* real = std::get_if<OutputColumn::Real>(&column.cell)) {
    const float value = (*real)(row);
    if (std::isnan(value)) return;
    column.decimals ? fmt::format_to(end, "{:.{}f}", value, *column.decimals)
                    : fmt::format_to(end, "{}", value);
  } else if (const auto* words = std::get_if<OutputColumn::Text>(&column.cell)) {
    if (const std::string value = (*words)(row); !value.empty()) text += csv_field(value);
  } else if (const auto items = std::get<OutputColumn::Vector>(column.cell)(row); !items.empty()) {
    fmt::format_to(end, "\"[{}]\"", fmt::join(items, ", "));
  }
}

}  // namespace

void write_table(OutputFile& file, Index rows, const std::vector<OutputColumn>& columns,
                 std::string_view extension) {
  const std::string ending = extension.empty() ? extension_of(file.path()) : std::string(extension);
  if (const auto format = typed_format_named(ending)) {
    arrow_for(file.path()).write(*format, rows, columns, [&](auto bytes) { file.write(bytes); });
    return file.commit();
  }
  const char delimiter = ending == ".tsv" ? '\t' : ',';
  std::string header;
  for (const OutputColumn& column : columns) (header += csv_field(column.name)) += delimiter;
  header.back() = '\n';
  file.write(header);
  write_lines(file, rows, std::ssize(columns), [&](Index row, std::string& text) {
    for (const OutputColumn& column : columns) {
      append_cell(text, column, row);
      text += delimiter;
    }
    text.back() = '\n';
  });
  file.commit();
}

void require_table_writer(const Path& path) {
  if (!typed_format_named(extension_of(path))) return;
  if (is_named_gzip(path)) fail_in(path, "this format packs itself; leave out the .gz");
  arrow_for(path);
}

std::vector<OutputColumn> columns_of(const Tensor& matrix, const std::vector<std::string>& names) {
  std::vector<OutputColumn> columns;
  columns.reserve(names.size());
  for (Index c = 0; const std::string& name : names) {
    const auto cell = [matrix, rows = matrix.matrix(), c](Index row) { return rows.row(row)[c]; };
    columns.push_back({name, OutputColumn::Real(cell)});
    ++c;
  }
  return columns;
}

std::vector<std::string> numbered(std::string_view name, Index count) {
  std::vector<std::string> names(count);
  for (Index i = 0; i < count; ++i) names[i] = fmt::format("{}_{}", name, i);
  return names;
}

}  // namespace vicinal
