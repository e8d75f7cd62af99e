// How files are to be read, where they do not say so themselves. docs/data.md gives the meanings.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "vicinal/graph/graph.hpp"
#include "vicinal/graph/schema.hpp"
#include "vicinal/io/text_options.hpp"

namespace vicinal {

class Table;

enum class TextFormat : std::uint8_t { edges, mtx, metis, pajek, dimacs, gml, graphml };
enum class Ids : std::uint8_t { rows, from_1, names };
enum class EdgeArray : std::uint8_t { two_rows, two_columns };
/// Which node a row of a file without ids belongs to.
enum class RowOrder : std::uint8_t {
  ids,    ///< row i to node i
  table,  ///< to the node in that row of the table that has ids
};

struct ReadOptions {
  Direction direction = Direction::as_given;
  /// Leaves edges as they are listed where only a custom, or a model, would have them mirrored.
  bool directed = false;

  // In place of the data set's own. Both kinds of features, and the split, may be `none`.
  Path edges = {};
  Path features = {};
  Path edge_features = {};
  Path labels = {};
  Path split = {};
  Path names = {};
  Path graphs = {};

  std::optional<TextFormat> format = {};
  std::optional<Ids> ids = {};
  std::optional<EdgeArray> edge_array = {};
  std::optional<RowOrder> row_order = {};
  std::optional<std::vector<std::string>> unlabelled = {};  ///< what means no label, but for a gap
  Index split_index = 0;
  bool takes_all_splits = false;  ///< one after another
  bool drops_unknown_edges = false;
  bool mgg_weights = false;  ///< MGG's own programs ignore them
  bool allows_infinite_weights = false;

  // By name, or by number from 1. The weights, the relations and the ids may be `no_column`.
  std::string source_column = {};
  std::string target_column = {};
  std::string weight_column = {};
  std::string relation_column = {};
  std::string id_column = {};
  std::vector<std::string> feature_columns = {};
  std::vector<std::string> edge_feature_columns = {};
  std::vector<std::string> date_columns = {};  ///< whose numbers are a spreadsheet's days
  std::vector<std::string> ignored_columns = {};
  std::vector<std::string> ignored_elsewhere = {};  ///< those that the edges' table has
  std::vector<std::string> label_columns = {};
  std::string split_column = {};
  std::vector<std::string> time_columns = {};  ///< a table's is the first of these that it has
  std::vector<std::string> split_at = {};
  std::vector<std::string> link_relations = {};
  /// Of the sources and the targets in one table of edges. Empty says that they are of one.
  std::optional<std::vector<std::string>> node_types = {};

  TextOptions text = {};
  /// Those of the above that a model remembers, as `set_option` was given them.
  std::map<std::string, std::string> spellings = {};

  /// Of a model's training data. It settles what the options leave open.
  std::optional<Schema> trained = {};
  /// For a model of format 1, which has no schema: it read every column of numbers and no other,
  /// and edges as they were listed.
  bool as_format_1 = false;
};

inline constexpr std::string_view no_column = "none";

/// An option as users give it, to the command or in Python.
struct ReadOption {
  const char* name;  ///< without its dashes
  const char* help;
  /// Lists are divided by commas. Throws an InputError.
  void (*set)(ReadOptions& options, const std::string& value);
  bool is_spelling = false;  ///< whether it holds for all files that are saved the same way
};

/// Of an option's list, as a row of CSV, so that an item in quotes may hold a comma.
std::vector<std::string> items_of(const std::string& list);

std::span<const ReadOption> read_options();
void set_option(ReadOptions& options, const ReadOption& option, const std::string& value);
/// Adds the spellings of the trained model's files, where the options do not say otherwise.
void add_trained_spellings(ReadOptions& options);

/// The column that a model knew: by name, or where neither table has a header and both are `width`
/// wide, by place.
std::optional<Index> find_again(const Table& table, const TableColumn& column, Index width);
TableColumn column_of(const Table& table, std::optional<Index> place);
/// Empty unless all have names.
std::vector<std::string> names_of_columns(const Table& table, const std::vector<Index>& columns);

}  // namespace vicinal
