#include "vicinal/gnn/views.hpp"

#include <algorithm>

#include "vicinal/core/random.hpp"
#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

/// Enough to fill a GPU, in little of its memory.
constexpr Index nodes_scored_at_once = 1 << 18;

void add_reverses(const Dataset& data, ListedEdges& edges, std::vector<NodeId>& rows) {
  const std::vector<Relation>& relations = data.schema.relations;
  std::vector<NodeId> reverses;
  reverses.reserve(relations.size());
  for (auto next = static_cast<NodeId>(relations.size()); const Relation& relation : relations) {
    reverses.push_back(is_own_reverse(data, relation) ? static_cast<NodeId>(reverses.size())
                                                      : next++);
  }
  for (Index e = 0, count = edges.size(); e < count; ++e) {
    edges.sources.push_back(edges.targets[e]);
    edges.targets.push_back(edges.sources[e]);
    edges.relations.push_back(reverses[edges.relations[e]]);
    if (!edges.weights.empty()) edges.weights.push_back(edges.weights[e]);
    rows.push_back(rows[e]);
  }
}

View view_without_edges(const Dataset& whole) {
  View view;
  Dataset& data = view.data;
  data.features = whole.features;
  std::tie(data.classes, data.task, data.graph_source, data.features_source) =
      std::tie(whole.classes, whole.task, whole.graph_source, whole.features_source);
  if (whole.level == Level::nodes) {
    std::tie(data.labels, data.split) = std::tie(whole.labels, whole.split);
  }
  return view;
}

View view_of_listed(const Dataset& whole, std::vector<NodeId> rows, const ViewOptions& options) {
  View view = view_without_edges(whole);
  Dataset& data = view.data;
  ListedEdges edges = listed_of(whole).take(rows);
  const Index nodes = whole.graph.nodes();
  const bool has_features = whole.edge_features && whole.types.empty();
  if (whole.schema.relations.empty()) {
    data.graph =
        Graph::in_parts(whole.graph.holders(), nodes, edges.view(),
                        whole.graph.symmetric() ? Direction::undirected : Direction::as_given);
    if (has_features) {
      data.edge_features = place_edge_features(data.graph, edges.view(),
                                               edge_features_of(whole).of_rows(Tensor::of(rows)));
    }
    return view;
  }
  if (options.adds_reverses) add_reverses(whole, edges, rows);
  auto [matrix, places] = sort_entries(nodes, nodes, {edges.targets, edges.sources});
  const std::vector order(places.data<NodeId>(), places.data<NodeId>() + places.size());
  if (!edges.weights.empty()) matrix.values = Tensor::of(take_items(edges.weights, order));
  data.graph = Graph(matrix);
  view.relations = take_items(edges.relations, order);
  if (has_features) {
    data.edge_features = edge_features_of(whole).of_rows(Tensor::of(take_items(rows, order)));
  }
  return view;
}

View view_of_all(const Dataset& whole, const ViewOptions& options) {
  if (whole.listed) {
    return view_of_listed(whole, edges_not_held_out(whole, options.holdout), options);
  }
  View view = view_without_edges(whole);
  view.data.graph = whole.graph;
  view.data.edge_features = whole.edge_features;
  return view;
}

std::vector<NodeId> items_in(const Dataset& data, const auto& is_wanted) {
  std::vector<NodeId> items = all_up_to(count_items(data));
  std::erase_if(items, [&](NodeId item) { return !is_wanted(part_of(data, item)); });
  return items;
}

/// An edge is scored on the edges before its part, and a node on those before the next part.
std::vector<View> views_by_time(const Dataset& data, const ViewOptions& options) {
  const std::array starts = starts_in_time(data);
  const bool is_on_edges = data.level == Level::edges;
  std::vector<View> views;
  for (const Part last : {Part::train, Part::valid, Part::test}) {
    if (is_on_edges && last == Part::train) continue;
    const auto is_wanted = [&](Part part) {
      if (part == Part::none) return !options.is_for_training && last == Part::test;
      return part == last || (is_on_edges && last == Part::valid && part == Part::train);
    };
    std::vector<NodeId> items = items_in(data, is_wanted);
    if (items.empty()) continue;
    const double cut = starts.at(static_cast<int>(last) + (is_on_edges ? 0 : 1));
    View& view = views.emplace_back(view_of_listed(data, edges_before(data, cut, last), options));
    view.cut = cut;
    view.trains = is_wanted(Part::train);
    view.items = std::move(items);
    if (is_on_edges) continue;
    std::vector<Part> split(data.graph.nodes(), Part::none);
    for (const NodeId node : view.items) split[node] = part_of(data, node);
    view.data.split = Tensor::of(split);
  }
  return views;
}

class GraphBatches {
 public:
  GraphBatches(const Dataset& data, const ViewOptions& options)
      : all_(view_of_all(data, options)),
        members_(make_csr(count_items(data), data.graph.nodes(),
                          {data.graph_of, all_up_to(data.graph.nodes())})),
        places_(data.graph.nodes()) {}

  Index size_of(NodeId graph) const { return view_of(members_).length(graph); }

  View batch(std::vector<NodeId> graphs, bool trains) {
    View view = view_without_edges(all_.data);
    Dataset& data = view.data;
    std::vector<NodeId> nodes;
    std::vector<NodeId> entries;
    const CsrView members = view_of(members_);
    const Graph& all = all_.data.graph;
    for (NodeId number = 0; const NodeId graph : graphs) {
      for (const NodeId node :
           std::span(members.indices + members.offsets[graph], size_of(graph))) {
        places_[node] = static_cast<NodeId>(nodes.size());
        nodes.push_back(node);
        data.graph_of.push_back(number);
        for (Index e = all.offsets()[node]; e < all.offsets()[node + 1]; ++e) {
          entries.push_back(static_cast<NodeId>(e));
        }
      }
      ++number;
    }
    const Tensor rows = Tensor::of(nodes);
    Csr matrix = take_rows(all.held_incoming(), rows);
    matrix.columns = matrix.rows;
    renumber_columns(matrix, [&](NodeId node) { return places_[node]; });
    data.graph = Graph(matrix, all.holders());
    data.features = features_of(all_.data).of_rows(rows);
    if (all_.data.edge_features) {
      data.edge_features = all_.data.edge_features->of_rows(Tensor::of(entries));
    }
    view.relations = take_items(all_.relations, entries);
    view.items = std::move(graphs);
    view.trains = trains;
    view.scores = !trains;
    return view;
  }

 private:
  View all_;
  Csr members_;                 ///< of each graph
  std::vector<NodeId> places_;  ///< of the nodes in their batch
};

/// The mini-batches are drawn once, so that each is planned once. Their sizes differ by one at
/// most.
std::vector<View> views_of_graphs(const Dataset& data, const ViewOptions& options) {
  GraphBatches batches(data, options);
  std::vector<View> views;
  std::vector<NodeId> training =
      items_in(data, [&](Part part) { return options.is_for_training && part == Part::train; });
  const RandomKey key = random_key(options.seed, RandomUse::batches);
  std::ranges::sort(training, {}, [&](NodeId graph) { return std::pair(key.word(graph), graph); });
  const Index count = ceil_div(std::ssize(training), options.batch_size);
  for (Index i = 0; i < count; ++i) {
    const auto at = [&](Index batch) {
      return training.begin() + batch * std::ssize(training) / count;
    };
    views.push_back(batches.batch({at(i), at(i + 1)}, true));
  }
  const std::vector<NodeId> scored =
      items_in(data, [&](Part part) { return !options.is_for_training || part != Part::none; });
  for (auto first = scored.begin(), end = first; first != scored.end(); first = end) {
    for (Index nodes = 0; end != scored.end() && nodes < nodes_scored_at_once;) {
      nodes += batches.size_of(*end++);
    }
    views.push_back(batches.batch({first, end}, false));
  }
  return views;
}

}  // namespace

std::vector<View> views_of(const Dataset& data, const ViewOptions& options) {
  if (data.level == Level::graphs) return views_of_graphs(data, options);
  std::vector<View> views = is_by_time(data) ? views_by_time(data, options) : std::vector<View>();
  if (views.empty()) {
    views.push_back(view_of_all(data, options));
    if (data.level == Level::nodes) return views;
    views[0].items =
        items_in(data, [&](Part part) { return !options.is_for_training || part != Part::none; });
  }
  if (data.task != Task::link || !options.is_for_training) return views;
  // A link's score is its reverse's, so to train on that would be to train on it.
  const std::vector<NodeId> carrying = training_edges(data);
  std::erase_if(views[0].items, [&](NodeId e) {
    return part_of(data, e) == Part::train && !std::ranges::binary_search(carrying, e);
  });
  return views;
}

std::vector<Index> relation_targets(const Dataset& data, bool adds_reverses) {
  std::vector<Index> types;
  types.reserve(2 * data.schema.relations.size());
  for (const Relation& relation : data.schema.relations) types.push_back(relation.target_type);
  for (const Relation& relation : data.schema.relations) {
    if (adds_reverses && !is_own_reverse(data, relation)) types.push_back(relation.source_type);
  }
  return types;
}

Partition partition_by_graph(const View& view, int ranks) {
  const std::vector<NodeId>& graphs = view.data.graph_of;
  std::vector<Index> starts;
  for (Index rank = 0; rank <= ranks; ++rank) {
    starts.push_back(std::ranges::lower_bound(graphs, rank * std::ssize(view.items) / ranks) -
                     graphs.begin());
  }
  return {{}, starts};
}

}  // namespace vicinal
