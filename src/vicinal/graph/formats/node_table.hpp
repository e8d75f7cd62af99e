#pragma once

#include <optional>
#include <vector>

#include "vicinal/graph/features.hpp"
#include "vicinal/graph/formats/cells.hpp"
#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// Such as node, paper_id and userId; but not acid.
bool is_named_like_id(std::string_view name);
/// Whether it is one of LINQS's .content files: ids, features and a class, without a header.
bool is_linqs_content(const Path& path);

/// A table with a row for each node: keyed by a column of ids, or in the nodes' order. Graphs and
/// listed edges have such tables too.
class NodeTable {
 public:
  /// The role's names are those of the values.
  NodeTable(const Path& path, TableRole role, Reading& reading);

  const Table& table() const { return table_; }
  /// The same from its start, for another pass.
  Table table_again() const;
  std::optional<Index> key() const { return key_; }
  /// Whether a choice or a name says which column that is, or that there is none. If not, the key
  /// is a column that is named like an id, or else pandas' index.
  bool key_is_settled() const { return key_is_settled_; }
  void set_key(std::optional<Index> column) { key_ = column; }
  /// Takes the column that holds the nodes' ids for the key, of those that are none of `values`.
  void guess_key(const std::vector<Index>& values);
  [[noreturn]] void ask_about_key(Index column) const;
  /// Whether it has no name, or one that pandas gives to an index.
  bool is_index(Index column) const;
  /// Whether its first rows hold whole numbers, no two alike.
  bool holds_distinct_numbers(Index column) const;
  /// All but the key, and pandas' index.
  std::vector<Index> other_columns() const;
  std::vector<Index> chosen(const std::vector<std::string>& choices, std::string_view option) const;
  /// As numbers; as wide as the vectors in its cells, if it has such.
  FeatureColumn numbers_in(Index column) const;

  /// Once. `what` names a cell in errors: "the label".
  void read(const std::vector<FeatureColumn>& columns, Cells cells, std::string_view what);
  void read(const std::vector<Index>& columns, Cells cells, std::string_view what);
  /// Of each column that was read.
  const std::vector<CellCounts>& counts() const { return counts_; }
  Index rows() const { return std::ssize(lines_); }
  const StringList& keys() const { return keys_; }
  /// Whether its keys are no more than the numbers of its rows, from 0.
  bool has_plain_index() const;

  /// Finds each row's node, and gives the values in the nodes' order, with NaN where there is no
  /// row.
  Tensor place();
  /// The same, with the gaps filled and flagged. Each holder keeps the rows that it has read.
  Features place_features(const std::vector<FeatureColumn>& columns);
  // After either:
  bool has_row(Index node) const { return rows_.empty() || rows_[node] >= 0; }
  std::string_view word(Index node) const { return has_row(node) ? words_[row_of(node)] : ""; }
  /// Names the node's line.
  [[noreturn]] void fail(Index node, std::string_view cause) const;
  [[noreturn]] void fail_in_row(Index row, std::string_view cause) const;

 private:
  void look_for_other_key(const std::vector<Index>& free, bool leaves_no_values);
  struct Block {
    Index first_row;
    Index rows;
    std::shared_ptr<std::byte> values;
  };

  void count_block(const std::vector<CellCounts>& counts);
  void join_parts();
  void find_key();
  std::optional<Index> key_in_header() const;
  bool holds_nodes(Index column) const;
  void admit_new_nodes();
  std::vector<NodeId> find_nodes();
  Index row_of(Index node) const { return rows_.empty() ? node + header_rows_ : rows_[node]; }

  Reading& reading_;
  TableRole role_;
  Table table_;
  std::optional<Index> key_;
  bool key_is_settled_ = false;
  Index width_ = 0;
  std::vector<Block> blocks_;
  std::vector<CellCounts> counts_;
  StringList keys_;
  StringList words_;
  std::vector<Index> lines_;
  Index header_rows_ = 0;    ///< 1 if the first row turned out to be a header
  std::vector<Index> rows_;  ///< each node's, in a keyed table
};

}  // namespace vicinal
