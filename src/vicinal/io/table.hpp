#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "vicinal/io/heading.hpp"
#include "vicinal/io/typed_table.hpp"

namespace vicinal {

using ColumnNames = std::span<const std::string_view>;

/// Delimited text as people save it, whose first rows settle its delimiter, titles and header; or
/// a Parquet or Arrow file.
class Table {
 public:
  Table(Path path, TableRole role, const TextOptions& options = {});

  const Path& path() const { return path_; }
  /// 0 for an empty file.
  Index columns() const { return dialect_.columns; }
  bool has_header() const { return !header_.empty(); }
  /// Empty without a header, and where that has an empty cell, as pandas gives its index.
  std::string_view name(Index column) const;
  bool knows(Index column) const { return role_.knows(name(column)); }
  /// "'weight'" or "column 3", for messages.
  std::string describe(Index column) const;
  /// Whether its type says so.
  bool holds_times(Index column) const { return meaning(column) == TypedColumn::Meaning::time; }
  bool holds_codes(Index column) const { return meaning(column) == TypedColumn::Meaning::code; }
  /// By its type, or by words such as yes and true in its first rows.
  bool holds_booleans(Index column) const;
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

  /// Goes through the rows, once: see `TextStream::each_block`. Of a typed table only the `wanted`
  /// columns and the first are read.
  void each_block(std::vector<Index> wanted, const std::function<Commit(Row&)>& parse,
                  FilePart part = {});
  double fraction_done() const { return stream_ ? stream_->fraction_done() : fraction_done_; }

 private:
  TypedColumn::Meaning meaning(Index column) const {
    return column < std::ssize(meanings_) ? meanings_[column] : TypedColumn::Meaning::plain;
  }
  void open_text(const TextOptions& options);
  void open_typed(TypedFormat format);
  void each_batch(std::vector<Index> wanted, const std::function<Commit(Row&)>& parse,
                  FilePart part);
  TextBlock read_head(TextStream& stream);
  void read_comments(std::string_view text);
  void take_header();
  void refuse_lone_decimals(const Heading& heading) const;
  void set_columns();

  Path path_;
  std::unique_ptr<TextStream> stream_;
  std::unique_ptr<TypedSource> typed_;  ///< in place of that
  std::vector<TypedColumn::Meaning> meanings_;
  double fraction_done_ = 0;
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
