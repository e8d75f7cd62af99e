// Tables with a row for each node, in which users' text stays text.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/io/output_table.hpp"

namespace vicinal {

/// A node's id as a field of CSV.
void append_id(std::string& text, const Nodes& nodes, Index node);

using RowToItem = std::function<Index(Index)>;

/// The id of each row's node, which by default is the row: as a number if all ids are numbers.
OutputColumn id_column(std::string name, const Nodes& nodes, RowToItem node_of = {});

/// What tells the data set's nodes, listed edges or graphs apart: the ids, with any types.
std::vector<OutputColumn> item_columns(const Dataset& data, Level level, const RowToItem& item_of);

/// Each row's name, or without names its number. -1 is a gap.
OutputColumn class_column(std::string name, const std::vector<std::string>& names,
                          RowToItem class_of);

/// As they were before they were encoded. Without a schema they are feature_0 and so on.
std::vector<OutputColumn> decoded_columns(const Tensor& features,
                                          const std::vector<FeatureColumn>& columns);

/// Of `train`, `valid`, `test` and gaps.
OutputColumn split_column(const Tensor& split, RowToItem item_of = std::identity());

/// Writes and commits a table: the column node, and then these.
void write_node_table(OutputFile& file, const Nodes& nodes, Index rows,
                      std::vector<OutputColumn> columns);

/// A table of one column, in the order of the rows.
void write_names(const Path& path, const Nodes& nodes);

}  // namespace vicinal
