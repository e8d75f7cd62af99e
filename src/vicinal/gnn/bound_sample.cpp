#include "vicinal/gnn/bound_sample.hpp"

#include <algorithm>

#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/spmm/sparse_product.hpp"
#include "vicinal/kernels/topology/listed.hpp"

namespace vicinal {
namespace {

constexpr Index any_id = std::numeric_limits<NodeId>::max();

/// The ids that any rank lists, rising.
Tensor listed_by_any(Recording& recording, Communicator& ranks, const Tensor& own) {
  return recording.through_host(own, [&ranks](const Tensor& found) {
    std::vector<NodeId> ids(found.data<NodeId>(), found.data<NodeId>() + found.size());
    return Tensor::of(distinct_nodes(ranks.concatenate(std::move(ids))));
  });
}

}  // namespace

BoundSample::BoundSample(const nn::Network& network, const StoredView& stored,
                         std::shared_ptr<Recording> recording, Sample sample, Bindings blank,
                         const ir::Pruning* pruning)
    : network_(&network),
      stored_(&stored),
      recording_(std::move(recording)),
      sample_(std::move(sample)),
      bindings_(std::move(blank)) {
  const bool has_relations = !network.relations.empty();
  const bool has_pairs = network.model.type->relations == Relations::by_pairs;
  bind_graph({network.graph, has_relations ? ir::Value() : network.edge_features}, sample_.edges);
  bindings_.set_ids(network.graph.targets(), sample_.nodes);
  if (has_relations || has_pairs) group_by_relation();
  for (std::size_t relation = 0; relation < network.relations.size(); ++relation) {
    const Index first = grouped_.starts[relation];
    bind_graph(
        network.relations[relation], DrawnEdges::of_each([&](auto list) {
          return (grouped_.edges.*list).slice(0, first, grouped_.starts[relation + 1] - first);
        }));
  }
  if (has_pairs) bind_pairs();
  for (std::size_t type = 0; type < network.type_masks.size(); ++type) {
    const std::vector<NodeId> starts = type_starts(stored.view().whole());
    bind_mask(network.type_masks[type], sample_.nodes.size(), starts.at(type), starts.at(type + 1));
  }
  for (const auto& [level, mask] : network.level_masks) {
    bind_mask(mask, sample_.node_ends.at(level), 0, any_id);
  }
  if (pruning != nullptr) bind_pruning(*pruning);
}

Tensor BoundSample::constant(const std::vector<NodeId>& list) const {
  return recording_->hold(context().to_device(Tensor::of(list)));
}

void BoundSample::bind_list(ir::GraphRef graph, const EdgeList& list) {
  bindings_.bind(graph, std::make_shared<const Topology>(PaddedEdges{recording_, list}));
}

void BoundSample::bind_picker(ir::GraphRef graph, Index sources, const Tensor& places,
                              Index targets, Index each) {
  std::vector<NodeId> readers = all_up_to(places.size());
  for (NodeId& reader : readers) reader /= static_cast<NodeId>(each);
  bind_list(graph, {places, constant(readers), sources, targets});
}

void BoundSample::bind_graph(const nn::Network::RelationInputs& inputs, const DrawnEdges& edges) {
  const Index nodes = sample_.nodes.size();
  const Index count = edges.sources.size();
  PaddedEdges padded{recording_, {edges.sources, edges.targets, nodes, nodes, false, true}};
  if (network_->function.info(inputs.graph).is_weighted) {
    padded.weights = recording_->vector(DType::float32, count);
    padded.loop_weights = recording_->vector(DType::float32, nodes);
    const WeighEdges weigh{count,
                           nodes,
                           edges.sources.data<NodeId>(),
                           edges.targets.data<NodeId>(),
                           stored_->weights(*recording_, edges.entries).data<float>(),
                           edges.scales.data<float>(),
                           padded.weights.data<float>(),
                           padded.loop_weights.data<float>()};
    record(*recording_, std::max(count, nodes), weigh);
    record(*recording_, count, WeighLoops{weigh});
  }
  bindings_.bind(inputs.graph, std::make_shared<const Topology>(padded));
  if (!inputs.edge_features) return;
  bindings_.bind(inputs.edge_features,
                 stored_->edge_features(*recording_, edges.entries, inputs.edge_features.dtype()));
}

void BoundSample::group_by_relation() {
  Recording& recording = *recording_;
  const Index count = network_->model.relations();
  const Tensor& relations = sample_.edges.relations;
  const SortedEdges sorted =
      sort_padded(recording, {relations, relations, count, count}, End::target);
  const Index* offsets = recording.hold(sorted.offsets).data<Index>();
  const Tensor lengths = recording.vector(DType::int64, count);
  record(recording, count, RowLengths<Index>{offsets, lengths.data<Index>()});
  grouped_.starts = {0};
  for (NodeId relation = 0; const Index room : recording.room_for(lengths)) {
    grouped_.starts.push_back(grouped_.starts.back() + room);
    grouped_.relations.resize(grouped_.starts.back(), relation++);
  }
  const Tensor edges = recording.vector(DType::int32, grouped_.starts.back());
  record(recording, edges.size(),
         SpreadRelations{
             constant(grouped_.relations).data<NodeId>(),
             recording.hold(context().to_device(Tensor::of(grouped_.starts))).data<Index>(),
             offsets, sorted.numbers.data<Index>(), edges.data<NodeId>()});
  grouped_.edges = DrawnEdges::of_each(
      [&](auto list) { return take_rows(recording, sample_.edges.*list, edges); });
}

/// Few of a sample's edges share their source and their relation, so each is a pair of its own.
void BoundSample::bind_pairs() {
  const nn::Pairs& pairs = network_->pairs;
  const Index nodes = sample_.nodes.size();
  const Index count = grouped_.starts.back();
  const Tensor places = constant(all_up_to(count));
  bind_list(pairs.graph, {places, grouped_.edges.targets, count, nodes});
  bind_list(pairs.from_nodes, {grouped_.edges.sources, places, nodes, count});
  bindings_.bind(pairs.from_relations,
                 local_topology(context(), grouped_.relations, network_->model.relations(),
                                all_up_to(count), count));
  bindings_.bind(pairs.shares, grouped_.edges.shares);
  bindings_.set_groups(pairs.graph.sources(), grouped_.starts);
}

void BoundSample::bind_mask(ir::Value mask, Index rows, Index first, Index end) {
  const Tensor ones = recording_->vector(DType::float32, sample_.nodes.size());
  record(*recording_, ones.size(),
         MaskIds{sample_.nodes.data<NodeId>(), rows, first, end, ones.data<float>()});
  bindings_.bind(mask, ones);
}

void BoundSample::bind_pruning(const ir::Pruning& pruning) {
  const std::vector<Index>& ends = sample_.node_ends;
  for (int level = 0; level < pruning.last_level(); ++level) {
    bindings_.set_count(network_->function, pruning.levels()[level], ends[level]);
    bindings_.set_ids(pruning.levels()[level], sample_.nodes.slice(0, 0, ends[level]));
  }
  for (const auto& [graph, whole, level] : pruning.blocks()) {
    const PaddedEdges edges = bindings_.topology(whole)->padded().value_or(PaddedEdges());
    const bool is_by_hop = network_->relations.empty();
    bindings_.bind(graph,
                   std::make_shared<const Topology>(edges.within(
                       ends[level + 1], ends[level],
                       is_by_hop ? sample_.edge_ends[level + 1] : edges.list.sources.size())));
  }
}

void BoundSample::bind_features(FeatureUse use, bool has_gradients) {
  if (use == FeatureUse::none) return;
  const nn::Network& network = *network_;
  const Tensor all =
      use == FeatureUse::dropped ? stored_->features_on_device(network.features.dtype()) : Tensor();
  if (all) return bindings_.bind_rows(network.features, all);
  if (!network.features.is_factor()) {
    return bindings_.bind(network.features, stored_->dense_features(*recording_, sample_.nodes,
                                                                    network.features.dtype()));
  }
  bind_sparse(network.features, sample_.nodes, {}, network.feature_rows, has_gradients);
  if (!network.pairs.features || network.model.input_map) return;
  const Tensor nodes = take_rows(*recording_, sample_.nodes, grouped_.edges.sources);
  const Tensor& relations = grouped_.edges.relations;
  bindings_.set_ids(
      network.pairs.graph.sources(),
      joined_ids(*recording_, relations, stored_->view().data.graph.all_nodes(), nodes));
  bind_sparse(network.pairs.features, nodes, relations, network.pair_feature_rows, has_gradients);
}

void BoundSample::bind_sparse(ir::Value input, const Tensor& nodes, const Tensor& relations,
                              std::optional<ir::Rows> named, bool has_gradients) {
  Recording& recording = *recording_;
  const auto [drawn, values] = stored_->sparse_features(recording, nodes);
  const Tensor columns = relations
                             ? joined_ids(recording, take_rows(recording, relations, drawn.targets),
                                          network_->features.width(), drawn.sources)
                             : drawn.sources;
  EdgeList list{columns, drawn.targets, input.width(), nodes.size(), false, true};
  if (named) {
    Communicator& ranks = *bindings_.communicator();
    Sample rows{ranks.size() > 1 && has_gradients ? listed_by_any(recording, ranks, columns)
                                                  : recording.vector(DType::int32, 0),
                {},
                {}};
    list.sources = add_nodes(recording, rows, columns, {});
    list.source_count = rows.nodes.size();
    named_rows_[named->symbol] = rows.nodes;
  }
  std::vector<SparseMatrix::Side> sides;
  for (const End end : {End::target, End::source}) {
    if (end == End::source && !has_gradients) break;
    const SortedEdges sorted = sort_padded(recording, list, end);
    const auto in_order = [&](const Tensor& of_entries) {
      return of_entries ? take_rows(recording, of_entries, sorted.numbers) : of_entries;
    };
    sides.push_back({std::make_shared<const LocalSpmm>(context(), sorted.matrix),
                     in_order(list.targets), in_order(columns), in_order(values)});
  }
  bindings_.bind(input, std::make_shared<const SparseMatrix>(context(), std::move(sides),
                                                             input.width(), input.dtype()));
}

void BoundSample::bind_state(ir::Value value, const Tensor& whole) {
  if (!value.rows().is_of_table()) return bindings_.bind(value, whole);
  const auto named = named_rows_.find(value.rows().symbol);
  if (named == named_rows_.end()) return;
  const Tensor rows = rows_like(*recording_, whole, named->second);
  table_rows_.push_back({whole, named->second, rows});
  bindings_.bind(value, rows);
}

void BoundSample::route_tables(const TableCache& cache) {
  for (TableRows& rows : table_rows_) cache.route(rows);
}

void BoundSample::take_table_rows() const {
  for (const TableRows& rows : table_rows_) rows.copy(context(), false);
}

void BoundSample::put_table_rows() const {
  for (const TableRows& rows : table_rows_) rows.copy(context(), true);
}

}  // namespace vicinal
