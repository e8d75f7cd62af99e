// Files that hold something for each node: a table, an array, or a matrix. What is known of the
// `nodes` must fit, and the names and features add what is not.
#pragma once

#include <array>

#include "vicinal/graph/features.hpp"
#include "vicinal/graph/formats/npz_layout.hpp"
#include "vicinal/graph/labels.hpp"

namespace vicinal {

Nodes read_names(const Path& path, const ReadOptions& options = {});

/// All must be finite.
Features read_features(const Path& path, Nodes& nodes, const ReadOptions& options = {},
                       Checks checks = Checks::entries);

/// The task is as for `labels_of`. Words name classes, which are numbered in their sorted order.
Labels read_labels(const Path& path, Nodes nodes, std::optional<Task> task = {},
                   const ReadOptions& options = {});

/// A Part for each node, also from a folder with a list for each. Every node in a part must have a
/// label.
Tensor read_split(const Path& path, Nodes nodes, const Tensor& labels,
                  const ReadOptions& options = {});

/// None if the file is a table.
std::optional<NodeArray> read_node_array(const Path& path, const ReadOptions& options,
                                         NodeArray (*in_archive)(const NpzFile&));

/// Checks that it has a row for each node, and gives the number of columns.
Index columns_for_nodes(const NpyFile& file, Nodes& nodes);

/// The names of the columns that hold the labels, if those lie in a table that has a header.
std::vector<std::string> label_column_names(ReadOptions options);
/// The columns of another table that hold a split.
std::vector<Index> split_columns(const Table& table, const ReadOptions& options);

inline constexpr auto label_names = std::to_array<std::string_view>({"label", "labels", "class"});

}  // namespace vicinal
