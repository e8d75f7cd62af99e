#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "vicinal/io/npy.hpp"
#include "vicinal/io/table.hpp"

namespace vicinal {

/// A table of nodes and their values, or of values alone, in node order.
class NodeTable {
 public:
  /// `names` are what the one column of values may be called. If the header has none of them and
  /// `takes_many` is set, every column but the nodes' holds values.
  NodeTable(const Path& path, Index nodes, std::initializer_list<std::string_view> names,
            bool takes_many);

  const std::vector<Index>& value_columns() const { return value_columns_; }
  /// Goes through the rows, once.
  void each_row(const std::function<void(Index node, const LineReader& row)>& take);

 private:
  Table table_;
  Index nodes_;
  std::optional<Index> key_;
  std::vector<Index> value_columns_;
};

/// Throws an InputError unless the array has a row for each node. Gives the number of columns.
Index columns_for_nodes(const NpyFile& file, Index nodes);

}  // namespace vicinal
