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

/// Calls `visit(edges)` with those of each pair that has several, on any thread.
void each_repeated(const PlacedEntries& sorted, const auto& visit) {
  const auto order = sorted.places.span<NodeId>();
  parallel_for(sorted.pattern.rows, 256, [&, in = view_of(sorted.pattern)](Index target) {
    const NodeId* last = in.indices + in.offsets[target + 1];
    for (const NodeId* first = in.indices + in.offsets[target]; first < last;) {
      const NodeId* end = std::upper_bound(first, last, *first);
      if (end - first > 1) visit(order.subspan(first - in.indices, end - first));
      first = end;
    }
  });
}

/// For each edge; 0 for one that has no repeat.
std::vector<std::uint64_t> hashes_of_repeated(const PlacedEntries& sorted,
                                              const Features& features) {
  std::vector<std::uint64_t> hashes(features.rows());
  each_repeated(sorted, [&, held = features.held()](std::span<const NodeId> edges) {
    for (const NodeId e : edges) {
      if (features.place_of(e) >= 0) hashes[e] = hash_of_row(held, features.place_of(e));
    }
  });
  return combine_each(*features.holders(), std::move(hashes));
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

ListedEdges concatenate(const Holders& holders, const Entries& own) {
  const auto joined = [&]<class T>(std::span<const T> EntryBlock::* column) {
    std::vector<T> values;
    for (const EntryBlock& block : own.blocks) {
      values.insert(values.end(), (block.*column).begin(), (block.*column).end());
    }
    return holders->concatenate(std::move(values));
  };
  return {joined(&EntryBlock::rows), joined(&EntryBlock::columns), joined(&EntryBlock::values)};
}

ListedEdges ListedEdges::take(const std::vector<NodeId>& edges) const {
  return {take_items(sources, edges),   take_items(targets, edges), take_items(weights, edges),
          take_items(relations, edges), take_items(times, edges),   take_items(places, edges)};
}

ListedEdges list_edges(const Graph& graph) {
  const Holders& holders = graph.holders();
  const Csr in = holders.are_several() ? take_rows(holders, graph.held_incoming(),
                                                   Tensor::of(all_up_to(graph.nodes())))
                                       : graph.incoming();
  const Tensor targets = entry_rows(in);
  return concatenate({}, {.blocks = {{in.indices.span<const NodeId>(), targets.span<const NodeId>(),
                                      in.values.span<const float>()}}});
}

const ListedEdges& listed_of(const Dataset& data) {
  if (!data.listed) throw Error("the data set was read without its list of edges");
  return *data.listed;
}

void take_edges(Dataset& data, const std::vector<NodeId>& edges) {
  data.listed = listed_of(data).take(edges);
  data.edge_ids = take_items(data.edge_ids, edges);
  const Tensor rows = Tensor::of(edges);
  if (data.edge_features) data.edge_features = data.edge_features->of_rows(rows);
  for (Tensor* values : {&data.labels, &data.split}) {
    if (*values && data.level == Level::edges) *values = take_rows(*values, rows);
  }
}

void sort_listed_edges(Dataset& data) {
  if (!data.listed) return;
  const ListedEdges& edges = *data.listed;
  const Index nodes = data.graph.nodes();
  const PlacedEntries sorted = sort_entries(nodes, nodes, {edges.targets, edges.sources});
  const auto hashes = data.edge_features ? hashes_of_repeated(sorted, *data.edge_features)
                                         : std::vector<std::uint64_t>();
  const bool are_labelled = data.level == Level::edges;
  // The features come last, so that fitting their encoders moves nothing else.
  const auto key = [&](NodeId e) {
    const auto time = edges.times.empty() || std::isnan(edges.times[e]) ? 0 : edges.times[e];
    return std::tuple(edges.relation(e), time, edges.weights.empty() ? 0 : edges.weights[e],
                      are_labelled ? hash_of_row(data.labels, e) : 0,
                      are_labelled && data.split ? data.split.data<Part>()[e] : Part::none,
                      hashes.empty() ? 0 : hashes[e]);
  };
  each_repeated(sorted, [&](std::span<NodeId> repeats) { std::ranges::sort(repeats, {}, key); });
  const auto order = sorted.places.span<NodeId>();
  if (edges.places.empty()) data.listed->places = all_up_to(edges.size());
  take_edges(data, {order.begin(), order.end()});
}

}  // namespace vicinal
