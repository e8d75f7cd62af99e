#include "vicinal/gnn/subgraph.hpp"

#include <algorithm>
#include <cstring>

#include "vicinal/core/radix_sort.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal {
namespace {

/// A subgraph runs once, so no search for a visit order would pay.
NetworkOptions untuned(NetworkOptions options) {
  options.tuning = {.order = VisitOrder::as_given};
  return options;
}

/// One rank has all the features as they are to be read. Of several, each has only its own.
Features all_features(const ViewShard& view) {
  if (view.data.graph.communicator().size() > 1) return features_of(view.view().data);
  const Features& own = features_of(view.data);
  if (own.is_sparse() || !own.dense().device().is_gpu()) return own;
  return Features(view.data.graph.context().download(own.dense()));
}

/// There may be more edges than 32 bits count.
Tensor take_entries(const Tensor& whole, const std::vector<Index>& entries) {
  Tensor taken = with_rows(whole, std::ssize(entries));
  parallel_for(std::ssize(entries), 1 << 12, [&, bytes = row_bytes(whole)](Index e) {
    std::memcpy(taken.storage().data.get() + e * bytes,
                whole.storage().data.get() + entries[e] * bytes, bytes);
  });
  return taken;
}

/// The network's graph, or one relation's, in the whole view.
Graph graph_in(const ViewShard& view, const nn::Network& network, ir::GraphRef graph) {
  const Graph& whole = view.data.graph.whole();
  if (graph == network.graph) return whole;
  const auto relation =
      std::ranges::find(network.relations, graph, &nn::Network::RelationInputs::graph) -
      network.relations.begin();
  std::vector<NodeId> entries = all_up_to(whole.edges());
  std::erase_if(entries, [&](NodeId e) { return view.relations()[e] != relation; });
  return {whole.nodes(), list_edges(whole).take(entries).view()};
}

Tensor degrees_in(const ViewShard& view, const nn::Network& network, const ir::Degree& degree) {
  const int plain = network.function.info(degree.graph).without_loops;
  const Graph graph = graph_in(
      view, network, plain < 0 ? degree.graph : ir::GraphRef{degree.graph.function, plain});
  const auto topology = std::make_shared<const Topology>(
      GraphShard(view.data.graph.context(), degree.is_weighted ? graph : graph.without_weights()));
  return (plain < 0 ? topology : topology->with_self_loops())->degrees(degree.is_weighted);
}

Tensor count_on_all_ranks(Communicator& ranks, Index own) {
  return ranks.context().to_device(Tensor::of(std::vector{static_cast<float>(ranks.sum(own))}));
}

}  // namespace

SubgraphNetwork::SubgraphNetwork(const Model& model, const ViewShard& view,
                                 const NetworkOptions& options)
    : view_(view),
      is_sampled_(options.coverage == ir::Coverage::sample),
      bound_(model, view, untuned(options)),
      features_(all_features(view)) {}

Sampler SubgraphNetwork::sampler(const std::vector<Index>& fanouts) const {
  SamplerOptions options{{}};
  for (const Index fanout : fanouts) options.fanouts.push_back({fanout});
  if (is_sampled_ && !view_.relations().empty()) options.relations = Tensor::of(view_.relations());
  return {view_.data.graph.whole().incoming(), options};
}

/// `order` has the sample's place of each row. It fills `entries`, which are the whole matrix's.
Csr SubgraphNetwork::edges_of(const Sample& sample, const std::vector<NodeId>& order,
                              std::vector<Index>& entries) const {
  const Index rows = std::ssize(order);
  const Index expanded = std::ssize(sample.offsets) - 1;
  std::vector<Index> offsets{0};
  for (const NodeId place : order) {
    offsets.push_back(offsets.back() +
                      (place < expanded ? sample.offsets[place + 1] - sample.offsets[place] : 0));
  }
  const CsrView whole = view_of(view_.data.graph.whole().incoming());
  const std::vector<NodeId> row_at = places_in(order, rows);
  std::vector<NodeId> sources(offsets.back());
  const bool is_weighted = traits().reads_edge_weights && (is_sampled_ || whole.values != nullptr);
  std::vector<float> weights(is_weighted ? sources.size() : 0);
  entries.resize(sources.size());
  parallel_for(expanded, 1024, [&](Index place) {
    for (Index e = sample.offsets[place], to = offsets[row_at[place]];
         e < sample.offsets[place + 1]; ++e, ++to) {
      sources[to] = row_at[sample.sources[e]];
      entries[to] = sample.entries[e];
      // A self loop that is not drawn is added, so one that is stands for itself alone.
      const float scale = sample.sources[e] == place ? 1 : sample.scales[e];
      if (is_weighted) weights[to] = whole.value(entries[to]) * scale;
    }
  });
  return {rows, rows, Tensor::of(offsets), Tensor::of(sources),
          is_weighted ? Tensor::of(weights) : Tensor()};
}

Features SubgraphNetwork::features_at(const std::vector<NodeId>& nodes) const {
  Features taken = take_rows(features_, Tensor::of(nodes));
  return view_.data.graph.communicator().size() > 1 && view_.prepare ? view_.prepare(taken) : taken;
}

Subgraph SubgraphNetwork::subgraph_of(const Sample& sample, bool has_features) const {
  std::vector<NodeId> order = all_up_to(std::ssize(sample.nodes));
  radix_sort(order, [&](NodeId place) { return static_cast<std::uint32_t>(sample.nodes[place]); });
  Subgraph subgraph{take_items(sample.nodes, order),
                    {},
                    std::vector<std::vector<NodeId>>(sample.hop_ends.size() - 1)};
  for (std::size_t level = 0; level < subgraph.levels.size(); ++level) {
    for (NodeId row = 0; row < std::ssize(order); ++row) {
      if (order[row] < sample.hop_ends[level]) subgraph.levels[level].push_back(row);
    }
  }
  Dataset& data = subgraph.view.data;
  std::vector<Index> entries;
  data.graph = Graph(edges_of(sample, order, entries));
  if (has_features) data.features = features_at(subgraph.nodes);
  if (view_.data.edge_features) {
    data.edge_features = take_entries(view_.data.edge_features, entries);
  }
  subgraph.view.relations.resize(view_.relations().empty() ? 0 : entries.size());
  for (std::size_t e = 0; NodeId& relation : subgraph.view.relations) {
    relation = view_.relations()[entries[e++]];
  }
  return subgraph;
}

void SubgraphNetwork::measure_whole_graph() {
  const nn::Network& network = bound_.network();
  for (const ir::Node& node : network.function.nodes()) {
    const auto* degree = node.as<ir::Degree>();
    if (degree == nullptr || !degree->is_of_larger) continue;
    degrees_.emplace_back(node.outputs.front(), degrees_in(view_, network, *degree));
  }
  if (network.graph_means.empty()) return;
  // Every rank has all nodes here, and so the sums and the count are as many times too large.
  Communicator& ranks = view_.data.graph.communicator();
  Bindings bindings = bound_.blank();
  for (const auto& [value, all] : degrees_) bindings.bind(value, ranks.context().to_device(all));
  bindings.bind(network.node_count,
                count_on_all_ranks(ranks, view_.bind_present(network, true, bindings)));
  const Executable measuring(ir::Program(network.graph_means), bindings, {.captures = false});
  for (Index i = 0; const ir::Value mean : network.graph_means) {
    means_.emplace_back(mean, measuring.result(i++));
  }
}

void SubgraphNetwork::bind_masks(const Subgraph& subgraph, Bindings& bindings) {
  for (const auto& [level, inputs] : bound_.network().level_masks) {
    const bool is_all = level >= std::ssize(subgraph.levels);
    std::vector<float> mask(subgraph.nodes.size(), is_all ? 1 : 0);
    for (const NodeId row : is_all ? std::span<const NodeId>() : subgraph.levels[level]) {
      mask[row] = 1;
    }
    bindings.bind(inputs.first, bindings.context().to_device(Tensor::of(mask)));
    bindings.bind(inputs.second,
                  count_on_all_ranks(*bindings.communicator(), std::ranges::count(mask, 1.0F)));
  }
}

Bindings SubgraphNetwork::bind(const Subgraph& subgraph, const ir::Pruning* pruning) {
  if (!std::exchange(is_measured_, true)) measure_whole_graph();
  const ViewShard shard(view_, subgraph.view, subgraph.nodes);
  Bindings bindings = bound_.bind(shard);
  if (pruning != nullptr) Reach(subgraph.levels).bind(*pruning, shard, "seeds", bindings);
  const Tensor nodes = Tensor::of(subgraph.nodes);
  for (const auto& [value, all] : degrees_) {
    bindings.bind(value, bindings.context().to_device(take_rows(all, nodes)));
  }
  for (const auto& [value, mean] : means_) bindings.bind(value, mean);
  bindings.bind(bound_.network().node_count,
                count_on_all_ranks(*bindings.communicator(), nodes.size()));
  bind_masks(subgraph, bindings);
  return bindings;
}

}  // namespace vicinal
