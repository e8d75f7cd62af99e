#include "vicinal/graph/edge_features.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

std::span<const NodeId> places_at(const PlacedEntries& sorted, Index row, NodeId column) {
  const CsrView matrix = view_of(sorted.pattern);
  const auto [first, end] = std::equal_range(matrix.indices + matrix.offsets[row],
                                             matrix.indices + matrix.offsets[row + 1], column);
  return sorted.places.span<const NodeId>().subspan(first - matrix.indices, end - first);
}

void write_mean(ConstMatrix rows, std::span<const NodeId> places, float* to) {
  for (Index column = 0; column < rows.columns; ++column) {
    double sum = 0;
    for (const NodeId place : places) sum += rows.row(place)[column];
    to[column] = static_cast<float>(sum / static_cast<double>(places.size()));
  }
}

}  // namespace

Tensor place_edge_features(const Graph& graph, const Edges& listed, const Tensor& rows) {
  if (rows.rows() != std::ssize(listed.sources)) {
    throw InputError(fmt::format("the edge features have {} rows for {} edges; give each edge one",
                                 rows.rows(), listed.sources.size()));
  }
  const PlacedEntries given =
      sort_entries(graph.nodes(), graph.nodes(), {listed.targets, listed.sources});
  const CsrView in = view_of(graph.incoming());
  Tensor placed = Tensor::host(DType::float32, {graph.edges(), rows.columns()});
  parallel_for(graph.nodes(), 256, [&, from = rows.matrix(), to = placed.matrix()](Index target) {
    const NodeId* end = in.indices + in.offsets[target + 1];
    for (const NodeId* source = in.indices + in.offsets[target]; source < end;) {
      const Index repeats = std::upper_bound(source, end, *source) - source;
      auto places = places_at(given, target, *source);
      if (places.empty()) places = places_at(given, *source, static_cast<NodeId>(target));
      for (Index k = 0; k < repeats; ++k, ++source) {
        write_mean(from, std::ssize(places) == repeats ? places.subspan(k, 1) : places,
                   to.row(source - in.indices));
      }
    }
  });
  return placed;
}

void replace_graph(Dataset& data, Graph graph, std::span<const NodeId> places) {
  if (data.listed) {
    for (auto* ends : {&data.listed->sources, &data.listed->targets}) {
      for (NodeId& node : *ends) node = places.empty() ? node : places[node];
    }
  } else if (data.edge_features) {
    const auto indices = data.graph.incoming().indices.span<const NodeId>();
    std::vector<NodeId> sources(indices.begin(), indices.end());
    const Tensor targets = entry_rows(data.graph.incoming());
    for (const auto ends : {std::span(sources), targets.span<NodeId>()}) {
      for (NodeId& node : ends) node = places.empty() ? node : places[node];
    }
    data.edge_features =
        place_edge_features(graph, {sources, targets.span<const NodeId>()}, data.edge_features);
  }
  data.graph = std::move(graph);
}

void sort_repeated_edges(Dataset& data) {
  if (!data.edge_features || data.listed) return;
  const CsrView in = view_of(data.graph.incoming());
  parallel_for(data.graph.nodes(), 256, [&, rows = data.edge_features.matrix()](Index target) {
    for (Index first = in.offsets[target], end = first; first < in.offsets[target + 1];
         first = end) {
      ++end;
      while (end < in.offsets[target + 1] && in.indices[end] == in.indices[first] &&
             in.value(end) == in.value(first)) {
        ++end;
      }
      if (end - first < 2) continue;
      std::vector<std::vector<float>> repeats;
      for (Index e = first; e < end; ++e) {
        repeats.emplace_back(rows.row(e), rows.row(e) + rows.columns);
      }
      std::ranges::sort(repeats);
      for (Index e = first; e < end; ++e) std::ranges::copy(repeats[e - first], rows.row(e));
    }
  });
}

}  // namespace vicinal
