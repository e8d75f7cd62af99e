// Which columns of a table hold the edges.
#pragma once

#include "vicinal/graph/formats/edge_comments.hpp"
#include "vicinal/graph/formats/options.hpp"

namespace vicinal {

struct EdgeColumns {
  Index source = 0;
  Index target = 1;
  std::optional<Index> weight = {};
  bool weight_is_in_dictionary = false;  ///< as NetworkX writes it
  bool weight_is_guessed = false;        ///< since it is the third of three without names
  std::optional<Index> direction = {};   ///< Gephi's type of each edge
  std::optional<Index> relation = {};
  std::optional<Index> id = {};
  std::vector<Index> others = {};  ///< that number the rows, or are empty
  bool has_split = false;

  /// Those that give the graph.
  std::vector<Index> read() const {
    return {source, target, weight.value_or(source), direction.value_or(source),
            relation.value_or(source)};
  }
};

TableRole edge_role(const ReadOptions& options);

/// Throws an InputError where that is not certain.
EdgeColumns find_edge_columns(const Table& table, const EdgeComments& comments,
                              const ReadOptions& options);

std::optional<Index> find_relation_column(const Table& table, const ReadOptions& options);

/// By their names alone. Empty if it lacks any.
std::vector<Index> find_edge_label_columns(const Table& table, const ReadOptions& options);

bool has_named_split(const Table& table, const ReadOptions& options);

/// Whether its header names both ends.
bool names_ends(const Table& table);

/// Whether these names of the ends' columns leave open that they are of one type of node.
bool may_name_two_types(std::string_view source, std::string_view target);

[[noreturn]] void ask_about_weights(const Table& table, Index column);

/// Whether it says no more than that a column holds weights.
bool is_usual_weight_name(std::string_view name);

/// What Gephi's type of an edge says, if anything.
std::optional<Direction> parse_edge_type(std::string_view cell);

/// In Neo4j's header :START_ID(People), the name of the set of ids; or empty.
std::string_view id_space_of(std::string_view name);

}  // namespace vicinal
