#include "vicinal/graph/renumber.hpp"

#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

Graph like(const Graph& graph, const Csr& incoming) {
  return Graph::of_both_directions(incoming, graph.symmetric() ? incoming : Csr(), graph.holders());
}

/// The others are empty, so the entries stay where they are.
Csr keep_rows(Csr matrix, const std::vector<NodeId>& rows) {
  const auto* offsets = matrix.offsets.data<Index>();
  std::vector<Index> kept(rows.size() + 1, matrix.entries());
  std::ranges::transform(rows, kept.begin(), [&](NodeId row) { return offsets[row]; });
  matrix.rows = std::ssize(rows);
  matrix.offsets = Tensor::of(kept);
  return matrix;
}

Nodes take_ids(const Nodes& nodes, const std::vector<NodeId>& rows) {
  const Index count = std::ssize(rows);
  if (!nodes.names && count > 0 && nodes.first + rows.front() <= 1 &&
      std::ranges::is_sorted(rows) && rows.back() - rows.front() == count - 1) {
    return {count, nodes.first + rows.front()};
  }
  NameIndex names;
  if (nodes.names) {
    names.add_all(nodes.names->names(), rows);
  } else {
    for (const NodeId row : rows) names.add(nodes.id_of(row));
  }
  return nodes_called(std::move(names), Nodes::Order::made_up);
}

}  // namespace

std::vector<NodeId> places_in(std::span<const NodeId> list, Index count) {
  std::vector<NodeId> places(count, -1);
  for (NodeId place = 0; const NodeId item : list) places[item] = place++;
  return places;
}

Graph with_nodes(const Graph& graph, Index nodes) {
  if (nodes == graph.nodes()) return graph;
  Csr matrix = graph.held_incoming();
  matrix.rows = matrix.columns = nodes;
  matrix.offsets = Tensor::host(DType::int64, {nodes + 1});
  const auto offsets = matrix.offsets.span<Index>();
  std::ranges::fill(offsets, matrix.entries());
  std::ranges::copy(graph.held_incoming().offsets.span<const Index>(), offsets.begin());
  return like(graph, matrix);
}

void take_nodes(Dataset& data, const std::vector<NodeId>& rows) {
  const Tensor list = Tensor::of(rows);
  const std::vector<NodeId> places = places_in(rows, data.graph.nodes());
  const Csr& incoming = data.graph.held_incoming();
  Csr matrix = std::ranges::is_sorted(rows) ? keep_rows(incoming, rows) : take_rows(incoming, list);
  matrix.columns = matrix.rows;
  renumber_columns(matrix, [&](NodeId node) { return places[node]; });
  replace_graph(data, like(data.graph, matrix), places);

  if (const auto& features = data.features) {
    data.features = features->of_rows(list);
  }
  for (Tensor* values : {&data.labels, &data.split}) {
    if (*values && data.level == Level::nodes) *values = take_rows(*values, list);
  }
  data.graph_of = take_items(data.graph_of, rows);
  if (data.level == Level::nodes) data.times = take_items(data.times, rows);
  data.nodes = take_ids(data.nodes, rows);
}

void sort_nodes_by_name(Dataset& data) {
  if (!data.nodes.names || !data.types.empty()) return;
  const std::vector<NodeId> order = sorted_order(data.nodes.names->names());
  if (std::ranges::is_sorted(order)) return;
  take_nodes(data, order);
  data.rows_as_read = Tensor::of(order);
}

}  // namespace vicinal
