// Files that hold something for each node: a table, an array, or a matrix. What is known of the
// nodes must fit, and the names and features add what is not.
#pragma once

#include <array>

#include "vicinal/graph/features.hpp"
#include "vicinal/graph/formats/npz_layout.hpp"
#include "vicinal/graph/labels.hpp"

namespace vicinal {

Nodes read_names(const Path& path, const ReadOptions& options = {});

/// All must be finite. A table's columns that `kept` names are features, whatever they look like.
Features read_features(const Path& path, Reading& reading, Checks checks = Checks::entries,
                       const std::vector<FeatureColumn>& kept = {});

/// What a model, or the data set's own account of itself, says of the labels.
struct ExpectedLabels {
  std::optional<Task> task = {};          ///< as for `labels_of`
  std::vector<std::string> columns = {};  ///< that hold them, if the table has them all
  bool are_names = false;                 ///< even if they look like numbers
  bool are_settled = false;               ///< so that -1 and NA need no option to mean none
};

/// Words name classes, which are numbered in their sorted order.
Labels read_labels(const Path& path, Reading& reading, const ExpectedLabels& expected = {});

/// A Part for each node, also from a folder with a list for each. Every node in a part must have a
/// label.
Tensor read_split(const Path& path, Reading& reading, const Tensor& labels);

/// None if the file is a table. `role` is as for `FileWithoutIds`. Of a matrix, each of the
/// `holders` keeps a part.
std::optional<NodeArray> read_node_array(const Path& path, Reading& reading, const char* role,
                                         NodeArray (*in_archive)(const NpzFile&, FilePart),
                                         const Holders& holders = {});

/// Checks that it has a row for each node, and gives the number of columns.
Index columns_for_nodes(const NpyFile& file, Nodes& nodes);

/// The names of the columns that hold the labels, if those lie in a table that has a header.
std::vector<std::string> label_column_names(Reading reading);
/// The columns of another table that hold a split.
std::vector<Index> split_columns(const Table& table, const ReadOptions& options);

/// Whether a file is a table with columns for them, among others.
bool has_label_columns(const Path& path, const ReadOptions& options);
bool has_split_columns(const Path& path, const ReadOptions& options);

inline constexpr auto graph_names = std::to_array<std::string_view>({"graph", "graph_id"});
inline constexpr auto label_names =
    std::to_array<std::string_view>({"label", "labels", "class", ":label"});

}  // namespace vicinal
