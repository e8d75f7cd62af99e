#include "vicinal/gnn/stored_view.hpp"

#include <algorithm>
#include <atomic>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/graph/rows.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/precision.hpp"

namespace vicinal {
namespace {

/// Threads share what the first has made.
template <class Make>
auto made_once(Communicator& ranks, const Make& make) {
  if (ranks.layout().processes) return make();
  const auto own = ranks.rank() == 0 ? make() : decltype(make())();
  auto first = *ranks.broadcast(&own);
  ranks.barrier();
  return first;
}

/// One rank has all the features as they are to be read. Of several, each has only its own.
Features all_features(const ViewShard& view) {
  Communicator& ranks = view.data.graph.communicator();
  if (ranks.size() == 1) return features_of(view.data);
  return made_once(ranks, [&] {
    const Features& all = features_of(view.view().data);
    return view.prepare ? view.prepare(all) : all;
  });
}

/// If the host has room for that. Otherwise each sample's rows are converted.
Tensor narrowed(const Tensor& rows, DType dtype) {
  const bool fits = !rows.device().is_gpu() && rows.layout().bytes() < available_host_bytes();
  return fits ? convert(rows, dtype) : rows;
}

Tensor taken_as(Recording& recording, const RowStore& store, const Tensor& ids, DType dtype) {
  Tensor rows = store.take(recording, ids);
  if (rows.dtype() == dtype) return rows;
  Tensor cast = recording.empty(Layout::padded(dtype, rows.shape()));
  recording.add([&context = recording.context(), op = Pointwise{rows.view(), cast.view()}] {
    run(context, op);
  });
  return cast;
}

using Uses = std::vector<std::uint32_t>;

/// Of each node, as a source.
Uses uses_of(const Graph& graph) {
  const CsrView in = view_of(graph.incoming());
  Uses uses(graph.nodes());
  parallel_for(graph.nodes(), 1 << 12, [&, is_symmetric = graph.symmetric()](Index node) {
    if (is_symmetric) uses[node] = static_cast<std::uint32_t>(in.length(node));
    for (Index e = in.offsets[node]; !is_symmetric && e < in.offsets[node + 1]; ++e) {
      std::atomic_ref(uses[in.indices[e]]).fetch_add(1, std::memory_order_relaxed);
    }
  });
  return uses;
}

/// Of each column, by the rows that have an entry there.
Uses uses_of(const Csr& features, const Uses& of_nodes) {
  const CsrView rows = view_of(features);
  Uses uses(features.columns);
  parallel_for(features.rows, 1 << 12, [&](Index node) {
    for (Index e = rows.offsets[node]; e < rows.offsets[node + 1]; ++e) {
      std::atomic_ref(uses[rows.indices[e]]).fetch_add(of_nodes[node], std::memory_order_relaxed);
    }
  });
  return uses;
}

std::vector<NodeId> most_used(const Uses& uses, Index count) {
  Uses falling = uses;
  std::ranges::nth_element(falling, falling.begin() + count - 1, std::greater());
  const std::uint32_t least = falling[count - 1];
  std::vector<NodeId> nodes =
      rows_where(std::ssize(uses), [&](Index node) { return uses[node] > least; });
  for (NodeId node = 0; std::ssize(nodes) < count; ++node) {
    if (uses[node] == least) nodes.push_back(node);
  }
  return nodes;
}

SamplerOptions by_relation(const ViewShard& view) {
  return {view.relations().empty() ? Tensor() : Tensor::of(view.relations())};
}

}  // namespace

Budget usual_budget(const Communicator& ranks) {
  if (!ranks.context().on_gpu()) return {};
  const Index available = ranks.context().available_bytes(ranks.layout().sharers);
  const Index kept = std::clamp(Index{4} << 30, available / 4, available - available / 4);
  return {available - kept,
          host_capacity_bytes() / 2 / (ranks.layout().processes ? ranks.size() : 1)};
}

StoredView::StoredView(const ViewShard& view, Budget budget)
    : view_(view),
      budget_(budget),
      features_(all_features(view)),
      sampler_(view.data.graph.context(), view.data.graph.whole().incoming(), by_relation(view),
               budget_) {}

Residences StoredView::residences() const {
  return {sampler_.residence(), feature_values_.residence(), feature_values_.cached_rows()};
}

Tensor StoredView::edge_features(Recording& recording, const Tensor& entries, DType dtype) const {
  return taken_as(recording, edge_features_, entries, dtype);
}

void StoredView::store_inputs(const nn::Network& network) {
  if (std::exchange(has_inputs_, true)) return;
  Communicator& ranks = view_.data.graph.communicator();
  const DType dtype = network.features.dtype();
  if (network.function.info(network.graph).is_weighted) {
    weights_ = store(view_.data.graph.whole().incoming().values);
  }
  if (network.edge_features) {
    edge_features_ = store(made_once(ranks, [&] {
      return narrowed(view_.data.edge_features.value_or(Features()).dense(), dtype);
    }));
  }
  if (network.features.is_factor()) {
    const Csr matrix = made_once(ranks, [&] { return features_.sparse(); });
    feature_entries_ =
        std::make_unique<const Sampler>(ranks.context(), matrix, SamplerOptions(), budget_);
    feature_values_ = store(matrix.values);
    return;
  }
  feature_values_ = store(made_once(ranks, [&] { return narrowed(features_.dense(), dtype); }));
}

void StoredView::cache_features(std::optional<Index> bytes) {
  if (feature_entries_ || std::exchange(has_cache_, true)) return;
  if (bytes) budget_.on_device = *bytes;
  feature_values_.cache(view_.data.graph.communicator(), budget_, [&](Index count) {
    return most_used(uses_of(view_.data.graph.whole()), count);
  });
}

TableCache StoredView::cache_tables(std::vector<Tensor> tables, Index bytes) const {
  const Index rows = tables.front().rows();
  return {view_.data.graph.context(), std::move(tables), bytes, [&](Index count) {
            const Uses once = uses_of(features_.sparse(), uses_of(view_.data.graph.whole()));
            // Each relation may have rows of its own.
            Uses uses;
            while (std::ssize(uses) < rows) uses.insert(uses.end(), once.begin(), once.end());
            return most_used(uses, count);
          }};
}

Tensor StoredView::features_on_device(DType dtype) const {
  const Tensor all = feature_values_.on_device();
  return all && all.dtype() == dtype ? all : Tensor();
}

Tensor StoredView::dense_features(Recording& recording, const Tensor& nodes, DType dtype) const {
  return taken_as(recording, feature_values_, nodes, dtype);
}

std::pair<DrawnEdges, Tensor> StoredView::sparse_features(Recording& recording,
                                                          const Tensor& nodes) const {
  const DrawnEdges drawn = feature_entries_->entries_of(recording, nodes);
  return {drawn, feature_values_.take(recording, drawn.entries)};
}

}  // namespace vicinal
