#include "vicinal/graph/edge_features.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/encoders.hpp"
#include "vicinal/graph/rows.hpp"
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

/// A row for each entry of the matrix, which need not have all of the listed edges.
Tensor rows_of_entries(const Csr& matrix, const Edges& listed, const Tensor& rows) {
  const PlacedEntries given =
      sort_entries(matrix.rows, matrix.rows, {listed.targets, listed.sources});
  const CsrView in = view_of(matrix);
  Tensor placed = Tensor::host(DType::float32, {matrix.entries(), rows.columns()});
  parallel_for(matrix.rows, 256, [&, from = rows.matrix(), to = placed.matrix()](Index target) {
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

}  // namespace

Features place_edge_features(const Graph& graph, const Edges& listed, const Features& rows) {
  if (rows.rows() != std::ssize(listed.sources)) {
    throw InputError(fmt::format("the edge features have {} rows for {} edges; give each edge one",
                                 rows.rows(), listed.sources.size()));
  }
  if (!graph.holders().are_several()) {
    return Features(rows_of_entries(graph.incoming(), listed, rows.dense()));
  }
  const CsrView held = view_of(graph.held_incoming());
  // Only a graph that is symmetric may have added reverses.
  const std::vector<NodeId> near = rows_where(rows.rows(), [&](Index e) {
    return held.length(listed.targets[e]) > 0 ||
           (graph.symmetric() && held.length(listed.sources[e]) > 0);
  });
  ListedEdges own;
  for (const NodeId e : near) {
    own.sources.push_back(listed.sources[e]);
    own.targets.push_back(listed.targets[e]);
  }
  const Tensor placed =
      rows_of_entries(graph.held_incoming(), own.view(), take_rows(rows, Tensor::of(near)).dense());
  const Tensor places = Tensor::host(DType::int32, {graph.edges()});
  std::ranges::fill(places.span<NodeId>(), -1);
  for (Index node = 0; node < graph.nodes(); ++node) {
    NodeId* first = places.data<NodeId>() + graph.offsets()[node];
    std::iota(first, first + held.length(node), static_cast<NodeId>(held.offsets[node]));
  }
  return {placed, graph.holders(), places};
}

void place_edge_features(Dataset& data, const Graph& graph, const Edges& listed) {
  const std::vector<FeatureColumn>& columns = data.schema.edge_features;
  std::vector<std::vector<float>> fills(columns.size());
  std::ranges::transform(columns, fills.begin(), &FeatureColumn::fill);
  const Features placed = place_edge_features(graph, listed, edge_features_of(data));
  data.edge_features = with_gaps_filled(placed, columns, fills);
}

void replace_graph(Dataset& data, Graph graph, std::span<const NodeId> places) {
  const auto renumber = [&](ListedEdges& edges) {
    for (auto* ends : {&edges.sources, &edges.targets}) {
      for (NodeId& node : *ends) node = places.empty() ? node : places[node];
    }
  };
  if (data.listed) {
    renumber(*data.listed);
  } else if (data.edge_features) {
    ListedEdges edges = list_edges(data.graph);
    renumber(edges);
    place_edge_features(data, graph, edges.view());
  }
  data.graph = std::move(graph);
}

void sort_repeated_edges(Dataset& data) {
  if (!data.edge_features || data.listed) return;
  const CsrView in = view_of(data.graph.held_incoming());
  const Tensor held = data.edge_features->held();
  parallel_for(data.graph.nodes(), 256, [&, rows = held.matrix()](Index target) {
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
