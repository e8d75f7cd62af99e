// Moving, adding and dropping the nodes of a data set.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/dataset.hpp"

namespace vicinal {

/// In place: renumbers the entries, and sorts each row. Repeats keep their order.
void renumber_columns(const Csr& rows, const auto& column_of) {
  const auto* offsets = rows.offsets.data<Index>();
  auto* columns = rows.indices.data<NodeId>();
  auto* values = rows.values.data<float>();
  parallel_blocks(rows.rows, 256, [&](Index begin, Index end) {
    std::vector<std::pair<NodeId, float>> entries;
    for (Index row = begin; row < end; ++row) {
      const Index first = offsets[row];
      std::transform(columns + first, columns + offsets[row + 1], columns + first, column_of);
      if (std::is_sorted(columns + first, columns + offsets[row + 1])) continue;
      if (values == nullptr) {
        std::sort(columns + first, columns + offsets[row + 1]);
        continue;
      }
      entries.clear();
      for (Index e = first; e < offsets[row + 1]; ++e) entries.emplace_back(columns[e], values[e]);
      std::ranges::stable_sort(entries, {}, &std::pair<NodeId, float>::first);
      for (Index e = first; const auto& [column, value] : entries) {
        columns[e] = column;
        values[e++] = value;
      }
    }
  });
}

/// Each of `count` items' place in the list, or -1.
std::vector<NodeId> places_in(std::span<const NodeId> list, Index count);

/// With more nodes, which have no edges.
Graph with_nodes(const Graph& graph, Index nodes);

/// Keeps these nodes, in this order, under their ids. No edge may touch another. Where the order
/// rises, the graph's own arrays are changed, so that none is copied.
void take_nodes(Dataset& data, const std::vector<NodeId>& rows);

/// Named nodes move into the order of their names. Those of a type are in it already.
void sort_nodes_by_name(Dataset& data);

}  // namespace vicinal
