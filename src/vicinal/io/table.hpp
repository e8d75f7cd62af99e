#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "vicinal/io/line_reader.hpp"

namespace vicinal {

/// Delimited text, row by row. The first row settles the delimiter (comma, semicolon, tab or
/// spaces), and is the header if it holds no number.
class Table {
 public:
  explicit Table(Path path);

  bool has_header() const { return !header_.empty(); }
  Index columns() const { return columns_; }
  /// Whether the header has an empty cell there, as pandas gives its index.
  bool is_unnamed(Index column) const { return has_header() && header_.at(column).empty(); }
  /// The column that the header gives the first of these lower-case names. One that ends in *
  /// stands for any that starts so.
  std::optional<Index> find(std::initializer_list<std::string_view> names) const;

  /// Moves to the next row; false after the last.
  bool next();
  /// The current row's fields, and errors that name its line.
  const LineReader& row() const { return reader_; }

 private:
  bool read_row();

  LineReader reader_;
  char delimiter_ = 0;
  std::vector<std::string> header_;
  Index columns_ = 0;
  bool first_row_waits_ = false;
};

}  // namespace vicinal
