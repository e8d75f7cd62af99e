// CSV with a row for each node, in which users' text stays text.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "vicinal/graph/nodes.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// A node's id as a field.
void append_id(std::string& text, const Nodes& nodes, Index node);

/// A class as a field: its name, or without names its number.
std::string class_field(const std::vector<std::string>& names, Index number);

/// A table of one column, in the order of the rows.
void write_names(const Path& path, const Nodes& nodes);

/// Writes and commits a table: the column node, and what `cells(node, text)` appends to each line.
void write_node_table(OutputFile& file, const Nodes& nodes, Index rows,
                      const std::vector<std::string>& columns,
                      const std::function<void(Index, std::string&)>& cells);

/// NAME_0, NAME_1 and so on.
std::vector<std::string> numbered(std::string_view name, Index count);

/// A table of a host matrix. NaN is left empty.
void write_values(OutputFile& file, const Nodes& nodes, const Tensor& values,
                  const std::vector<std::string>& columns);

}  // namespace vicinal
