// Node ids in files: row numbers, or names.
#pragma once

#include <optional>
#include <string>

#include "vicinal/graph/nodes.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/row.hpp"

namespace vicinal {

/// The row of a numeric id, if it has one.
inline std::optional<NodeId> row_of(const Nodes& nodes, Index id) {
  if (id < nodes.first || id - nodes.first >= nodes.count.value_or(most_nodes)) return std::nullopt;
  return static_cast<NodeId>(id - nodes.first);
}

/// The same of any id, as `read_id` gives it.
std::optional<NodeId> row_of(const Nodes& nodes, std::string_view id);

/// Why an id has none, and the way out. `what` names it: "the source".
std::string id_complaint(const Nodes& nodes, std::string_view what, std::string_view id);

/// An id as text, in one spelling: 3.0 is 3. It may be kept in `spare`.
std::string_view read_id(const Row& row, Index column, std::string_view what, std::string& spare);

/// Whether ids up to `highest`, in so many edges, are too scattered to be row numbers.
bool are_scattered(Index highest, Index edges);

/// Nodes with these names, in this order; or numbered, if the names count up from 0 or 1.
Nodes nodes_called(NameIndex names, Nodes::Order order);

/// For a file that has a row for each node and no ids: sets their count, or checks it.
void count_rows(Nodes& nodes, const Path& path, Index rows, std::string_view noun = "rows");

/// Throws an InputError if two of these distinct names look the same.
void require_one_spelling(const Path& path, const StringList& names);

/// Whether it is such as 007, which is not the same name as 7.
inline bool has_leading_zero(std::string_view id) {
  return id.size() > 1 && id[0] == '0' && is_digit(id[1]);
}

}  // namespace vicinal
