#include "vicinal/graph/listed_edges.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {
namespace {

/// A sum over the columns, which does not mind their order.
std::uint64_t hash_of_row(const Tensor& rows, Index row) {
  if (!rows) return 0;
  if (rows.dtype() == DType::int32) return rows.data<std::int32_t>()[row];
  std::uint64_t sum = 0;
  for (const float value : std::span(rows.data<float>() + row * rows.columns(), rows.columns())) {
    sum += RandomKey(std::bit_cast<std::uint32_t>(value)).bits();
  }
  return sum;
}

}  // namespace

std::vector<NodeId> all_up_to(Index count) {
  if (count > most_nodes) {
    throw InputError(
        fmt::format("there are {} edges to list, and the limit is {}", count, most_nodes));
  }
  std::vector<NodeId> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void ListedEdges::append(const Entries& edges) {
  for (const EntryBlock& block : edges.blocks) {
    sources.insert(sources.end(), block.rows.begin(), block.rows.end());
    targets.insert(targets.end(), block.columns.begin(), block.columns.end());
    weights.insert(weights.end(), block.values.begin(), block.values.end());
  }
}

ListedEdges ListedEdges::take(const std::vector<NodeId>& edges) const {
  return {take_items(sources, edges),   take_items(targets, edges), take_items(weights, edges),
          take_items(relations, edges), take_items(times, edges),   take_items(places, edges)};
}

ListedEdges list_edges(const Graph& graph) {
  const Csr& in = graph.incoming();
  const Tensor targets = entry_rows(in);
  ListedEdges listed;
  listed.append({.blocks = {{in.indices.span<const NodeId>(), targets.span<const NodeId>(),
                             in.values.span<const float>()}}});
  return listed;
}

const ListedEdges& listed_of(const Dataset& data) {
  if (!data.listed) throw Error("the data set was read without its list of edges");
  return *data.listed;
}

void take_edges(Dataset& data, const std::vector<NodeId>& edges) {
  data.listed = listed_of(data).take(edges);
  data.edge_ids = take_items(data.edge_ids, edges);
  const Tensor rows = Tensor::of(edges);
  if (data.edge_features) data.edge_features = take_rows(data.edge_features, rows);
  for (Tensor* values : {&data.labels, &data.split}) {
    if (*values && data.level == Level::edges) *values = take_rows(*values, rows);
  }
}

void sort_listed_edges(Dataset& data) {
  if (!data.listed) return;
  const ListedEdges& edges = *data.listed;
  const Index nodes = data.graph.nodes();
  const PlacedEntries sorted = sort_entries(nodes, nodes, {edges.targets, edges.sources});
  const auto order = sorted.places.span<NodeId>();
  const bool are_labelled = data.level == Level::edges;
  const auto key = [&](NodeId e) {
    const auto time = edges.times.empty() || std::isnan(edges.times[e]) ? 0 : edges.times[e];
    return std::tuple(edges.relation(e), time, edges.weights.empty() ? 0 : edges.weights[e],
                      hash_of_row(data.edge_features, e),
                      are_labelled ? hash_of_row(data.labels, e) : 0,
                      are_labelled && data.split ? data.split.data<Part>()[e] : Part::none);
  };
  parallel_for(nodes, 256, [&, in = view_of(sorted.pattern)](Index target) {
    const NodeId* last = in.indices + in.offsets[target + 1];
    for (const NodeId* first = in.indices + in.offsets[target]; first < last;) {
      const NodeId* end = std::upper_bound(first, last, *first);
      std::ranges::sort(order.subspan(first - in.indices, end - first), {}, key);
      first = end;
    }
  });
  data.listed->places = all_up_to(edges.size());
  take_edges(data, {order.begin(), order.end()});
}

}  // namespace vicinal
