#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "vicinal/io/heading.hpp"

namespace vicinal {

using ColumnNames = std::span<const std::string_view>;

/// Delimited text as people save it. Its first rows settle its delimiter, titles and header.
class Table {
 public:
  Table(Path path, TableRole role, const TextOptions& options = {});

  const Path& path() const { return stream_.path(); }
  /// 0 for an empty file.
  Index columns() const { return dialect_.columns; }
  bool has_header() const { return !header_.empty(); }
  /// Empty without a header, and where that has an empty cell, as pandas gives its index.
  std::string_view name(Index column) const;
  bool knows(Index column) const { return role_.knows(name(column)); }
  /// "'weight'" or "column 3", for messages.
  std::string describe(Index column) const;
  /// The first rows under the header.
  SampleRows sample() const { return sample_; }
  /// Those above the first row, without their marks.
  const std::vector<std::string>& comments() const { return comments_; }

  /// The column of the first of these `TableRole::known` names that the header has.
  std::optional<Index> find(ColumnNames names) const;
  /// The column of this name, in that letter case or else in any.
  std::optional<Index> find_named(std::string_view name) const;
  /// The column that a user gave by its name, or by its number from 1.
  std::optional<Index> find_chosen(std::string_view choice) const;
  /// The same, or an error that names the option.
  Index chosen(std::string_view choice, std::string_view option) const;

  /// Whether the first row is of words like the others, and still may be a header.
  bool first_row_is_ambiguous() const { return is_ambiguous_; }
  /// For a reader that has found it to be one, before reading the rows.
  void take_first_row_as_header();
  /// Likewise, for one that is neither a header nor a row.
  void skip_first_row();
  [[noreturn]] void ask_about_header() const;

  /// Goes through the rows, once: see `TextStream::each_block`.
  void each_block(const std::function<Commit(Row&)>& parse);
  double fraction_done() const { return stream_.fraction_done(); }

 private:
  TextBlock read_head();
  void read_comments(std::string_view text);
  void take_header();
  void refuse_lone_decimals(const Heading& heading) const;
  void set_columns();

  TextStream stream_;
  TableRole role_;
  ReadObserver observer_;
  Dialect dialect_;
  std::vector<std::string> header_;
  std::vector<std::string> comments_;
  std::vector<SampleRow> sample_;
  Index body_begin_ = 0;  ///< in bytes
  bool is_ambiguous_ = false;
};

}  // namespace vicinal
