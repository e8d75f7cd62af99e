#include "vicinal/gnn/view_shard.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/spmm/sparse_product.hpp"
#include "vicinal/kernels/topology/listed.hpp"

namespace vicinal {
namespace {

/// Rows that are narrow would be mostly padding, and there is one for each edge.
Tensor edge_rows_on_device(Context& context, const Tensor& rows) {
  if (!context.on_gpu()) return rows;
  Tensor placed = context.empty(Layout::contiguous(rows.dtype(), rows.shape()));
  context.copy(placed, rows);
  return placed;
}

/// This rank's pairs, by relation and then by node, and the edges from any rank's to its nodes.
struct RankPairs {
  std::vector<NodeId> rows;
  std::vector<NodeId> relations;
  std::vector<RemoteRow> sources;
  std::vector<NodeId> targets;
  std::vector<float> shares;

  RankPairs(const GraphShard& graph, const std::vector<NodeId>& of_entries, Index relation_count) {
    const Csr own = graph.rows_of_whole();
    const CsrView in = view_of(own);
    std::vector<Index> keys;  // of each edge: its relation, and its source's row
    std::vector<float> counts(relation_count);
    for (NodeId row = 0; row < own.rows; ++row) {
      const Index first = graph.whole().offsets()[graph.id_of(row)];
      const auto relation_of = [&](Index k) {
        return of_entries.empty() ? 0 : of_entries[first + k];
      };
      for (Index k = 0; k < in.length(row); ++k) ++counts[relation_of(k)];
      for (Index k = 0; k < in.length(row); ++k) {
        sources.push_back(graph.locate(in.indices[in.offsets[row] + k]));
        keys.push_back(Index{relation_of(k)} << 31 | sources.back().row);
        targets.push_back(row);
        shares.push_back(1 / counts[relation_of(k)]);
      }
      for (Index k = 0; k < in.length(row); ++k) counts[relation_of(k)] = 0;
    }
    number_pairs(graph.communicator(), keys);
  }

  /// Each rank numbers the pairs of its nodes that any rank's edges name, and tells those ranks.
  void number_pairs(Communicator& ranks, const std::vector<Index>& keys) {
    const auto keep_distinct = [](std::vector<Index>& list) {
      std::ranges::sort(list);
      list.erase(std::ranges::unique(list).begin(), list.end());
    };
    const auto place_in = [](const std::vector<Index>& list, Index key) {
      return std::ranges::lower_bound(list, key) - list.begin();
    };
    std::vector<std::vector<Index>> named(ranks.size());
    for (std::size_t e = 0; e < keys.size(); ++e) named[sources[e].owner].push_back(keys[e]);
    std::ranges::for_each(named, keep_distinct);
    std::vector<std::vector<Index>> lists = ranks.all_to_all<Index>({named.begin(), named.end()});
    std::vector<Index> own;
    for (const std::vector<Index>& list : lists) own.insert(own.end(), list.begin(), list.end());
    keep_distinct(own);
    for (const Index key : own) {
      rows.push_back(static_cast<NodeId>(key & 0x7fffffff));
      relations.push_back(static_cast<NodeId>(key >> 31));
    }
    for (std::vector<Index>& list : lists) {
      for (Index& key : list) key = place_in(own, key);
    }
    lists = ranks.all_to_all<Index>({lists.begin(), lists.end()});
    for (std::size_t e = 0; e < keys.size(); ++e) {
      const int owner = sources[e].owner;
      sources[e].row = static_cast<NodeId>(lists[owner][place_in(named[owner], keys[e])]);
    }
  }

  /// See nn::Pairs::features.
  Csr features(const Csr& of_nodes, Index relation_count) const {
    if (relation_count * of_nodes.columns > std::numeric_limits<NodeId>::max()) {
      throw InputError("a weight for each relation and feature would be too many; add --input-map");
    }
    Csr matrix = take_rows(of_nodes, Tensor::of(rows));
    auto* columns = matrix.indices.data<NodeId>();
    for (Index row = 0; row < matrix.rows; ++row) {
      for (Index e = view_of(matrix).offsets[row]; e < view_of(matrix).offsets[row + 1]; ++e) {
        columns[e] += static_cast<NodeId>(relations[row] * of_nodes.columns);
      }
    }
    matrix.columns *= relation_count;
    return matrix;
  }
};

}  // namespace

ViewShard::ViewShard(const Dataset& whole, const View& view, GraphShard graph)
    : data(shard_of(std::move(graph), view.data)), whole_(&whole), view_(&view) {
  if (whole.level == Level::nodes) return;
  Communicator& communicator = data.graph.communicator();
  const auto start = [&](Index rank) {
    return rank * std::ssize(view.items) / communicator.size();
  };
  first_item_ = start(communicator.rank());
  items.assign(view.items.begin() + first_item_,
               view.items.begin() + start(communicator.rank() + 1));
  if (whole.labels) data.labels = take_rows(whole.labels, Tensor::of(items));
  if (whole.split) data.split = take_rows(whole.split, Tensor::of(items));
}

const std::vector<NodeId>& ViewShard::relations() const {
  static const std::vector<NodeId> none;
  return view_ != nullptr ? view_->relations : none;
}

const Dataset& ViewShard::whole() const {
  if (whole_ == nullptr) {
    throw Error("a model with types, or of edges or graphs, is trained by runs::train");
  }
  return *whole_;
}

const View& ViewShard::view() const {
  whole();
  return *view_;
}

ViewShard::Plan ViewShard::planned(const std::string& key,
                                   const std::function<Plan()>& make) const {
  Plan& plan = (*plans_)[key];
  if (!plan) plan = make();
  return plan;
}

void ViewShard::bind(const nn::Network& network, Bindings& bindings,
                     const BindOptions& options) const {
  Context& context = bindings.context();
  const bool has_relations = !network.relations.empty();
  bind_graph(
      {network.graph, has_relations ? ir::Value() : network.edge_features}, "all",
      [&] { return data.graph; }, data.edge_features, bindings, options);
  bindings.set_ids(network.graph.targets(), context.to_device(data.graph.ids()));
  const auto present = static_cast<float>(bind_present(network, false, bindings));
  bindings.bind(network.node_count, context.to_device(Tensor::of(std::vector{present})));
  if (has_relations) bind_relations(network, bindings, options);
  if (network.model.type->relations == Relations::by_pairs) bind_pairs(network, bindings);
  if (!network.type_masks.empty()) bind_types(network, bindings);
  if (!network.to_items.empty()) bind_items(network, bindings);
}

Index ViewShard::bind_present(const nn::Network& network, bool of_whole_graph,
                              Bindings& bindings) const {
  const Index all = data.graph.all_nodes();
  if (!network.present) return all;
  const auto is_present = [&](Index node) {
    return !has_later_nodes() || !(whole_->times[node] >= view_->cut);
  };
  std::vector<float> mask(of_whole_graph ? all : data.graph.nodes());
  for (Index row = 0; row < std::ssize(mask); ++row) {
    mask[row] = is_present(of_whole_graph ? row : data.graph.id_of(row)) ? 1 : 0;
  }
  bindings.bind(network.present, bindings.context().to_device(Tensor::of(mask)));
  return static_cast<Index>(std::ranges::count_if(std::views::iota(Index{0}, all), is_present));
}

void ViewShard::bind_graph(const nn::Network::RelationInputs& inputs, const std::string& key,
                           const std::function<GraphShard()>& graph,
                           const std::optional<Features>& edge_features, Bindings& bindings,
                           const BindOptions& options) const {
  const Plan topology = planned(fmt::format("{} {}", key, options.reads_weights), [&] {
    return std::make_shared<const Topology>(
        options.reads_weights ? graph() : graph().without_weights(), options.topology);
  });
  bindings.bind(inputs.graph, topology);
  if (!inputs.edge_features) return;
  const Tensor rows = topology->take_edges(edge_features.value_or(Features()),
                                           options.has_gradients ? End::source : End::target);
  bindings.bind(
      inputs.edge_features,
      edge_rows_on_device(bindings.context(), convert(rows, inputs.edge_features.dtype())));
}

void ViewShard::bind_relations(const nn::Network& network, Bindings& bindings,
                               const BindOptions& options) const {
  const ListedEdges all = list_edges(data.graph.whole());
  std::vector<std::vector<NodeId>> entries(network.relations.size());
  for (NodeId e = 0; const NodeId relation : relations()) entries.at(relation).push_back(e++);
  for (std::size_t relation = 0; relation < entries.size(); ++relation) {
    const std::vector<NodeId>& own = entries[relation];
    const auto graph = [&] {
      return data.graph.with_edges({data.graph.all_nodes(), all.take(own).view()});
    };
    bind_graph(network.relations[relation], std::to_string(relation), graph,
               network.edge_features && data.edge_features
                   ? std::optional(data.edge_features->of_rows(Tensor::of(own)))
                   : std::nullopt,
               bindings, options);
  }
}

void ViewShard::bind_pairs(const nn::Network& network, Bindings& bindings) const {
  const GraphShard& graph = data.graph;
  Context& context = graph.context();
  const nn::Pairs& inputs = network.pairs;
  const Index relations = network.model.relations();
  const RankPairs pairs(graph, this->relations(), relations);
  const Index count = std::ssize(pairs.rows);
  const Plan to_targets = planned("pairs", [&] {
    return topology_across(graph.shared_communicator(), pairs.sources, count, pairs.targets,
                           graph.nodes());
  });
  bindings.bind(inputs.graph, to_targets);
  bindings.bind(inputs.shares,
                to_targets->with_leaving_edges(edge_rows_on_device(
                    context, Tensor::of(pairs.shares).reshape({std::ssize(pairs.shares), 1}))));
  bindings.bind(inputs.from_nodes, planned("pairs' nodes", [&] {
                  return local_topology(context, pairs.rows, graph.nodes(), all_up_to(count),
                                        count);
                }));
  bindings.bind(inputs.from_relations, planned("pairs' relations", [&] {
                  return local_topology(context, pairs.relations, relations, all_up_to(count),
                                        count);
                }));
  std::vector<Index> starts;
  for (Index relation = 0; relation <= relations; ++relation) {
    starts.push_back(std::ranges::lower_bound(pairs.relations, relation) - pairs.relations.begin());
  }
  bindings.set_groups(inputs.graph.sources(), starts);
  if (!network.features.is_factor() || network.model.input_map) return;
  std::vector<NodeId> ids(count);
  for (Index i = 0; i < count; ++i) {
    ids[i] = static_cast<NodeId>(
        (pairs.relations[i] * graph.all_nodes() + graph.id_of(pairs.rows[i])) & 0x7fffffff);
  }
  bindings.set_ids(inputs.graph.sources(), context.to_device(Tensor::of(ids)));
  bindings.bind(inputs.features, std::make_shared<const SparseMatrix>(
                                     context, pairs.features(features_of(data).sparse(), relations),
                                     network.features.dtype()));
}

void ViewShard::bind_types(const nn::Network& network, Bindings& bindings) const {
  const std::vector<NodeId> starts = type_starts(whole());
  for (std::size_t type = 0; type < network.type_masks.size(); ++type) {
    std::vector<float> mask(data.graph.nodes());
    for (Index row = 0; row < std::ssize(mask); ++row) {
      const Index node = data.graph.id_of(row);
      mask[row] = node >= starts.at(type) && node < starts.at(type + 1) ? 1 : 0;
    }
    bindings.bind(network.type_masks[type], bindings.context().to_device(Tensor::of(mask)));
  }
}

void ViewShard::bind_items(const nn::Network& network, Bindings& bindings) const {
  const GraphShard& graph = data.graph;
  Context& context = graph.context();
  const auto pick = [&](std::size_t end, const auto& nodes) {
    bindings.bind(network.to_items[end],
                  planned(fmt::format("items {}", end), [&] { return picker_of(graph, nodes()); }));
  };
  if (!network.model.has_head()) {
    const std::vector<NodeId> starts = type_starts(whole());
    bindings.set_groups(network.items, {starts.begin(), starts.end()});
    return pick(0, [&] { return all_up_to(graph.all_nodes()); });
  }
  bindings.set_ids(network.items, context.to_device(Tensor::of(items)));
  if (network.model.level == Level::graphs) {
    return bindings.bind(
        network.to_items[0], planned("pooling", [&] {
          std::vector<NodeId> graphs(graph.nodes());
          for (Index row = 0; row < graph.nodes(); ++row) {
            graphs[row] = static_cast<NodeId>(view().data.graph_of[graph.id_of(row)] - first_item_);
          }
          return local_topology(context, all_up_to(graph.nodes()), graph.nodes(), graphs,
                                std::ssize(items));
        }));
  }
  pick(0, [&] { return take_items(listed_of(whole()).sources, items); });
  pick(1, [&] { return take_items(listed_of(whole()).targets, items); });
  bind_head_features(network, items, bindings);
}

void ViewShard::bind_head_features(const nn::Network& network, const std::vector<NodeId>& edges,
                                   Bindings& bindings) const {
  if (!network.head_features) return;
  bindings.bind(network.head_features,
                to_device_as(bindings.context(),
                             take_rows(edge_features_of(whole()), Tensor::of(edges)).dense(),
                             network.head_features.dtype()));
}

}  // namespace vicinal
