#include "vicinal/graph/shard.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

/// Numbers the nodes as one rank sees them: its own first, then on round the node ordering.
class Viewpoint {
 public:
  Viewpoint(const Partition& partition, int rank)
      : places_(partition.places()), start_(partition.start(rank)) {}

  Index operator[](NodeId node) const {
    const Index ahead = places_[node] - start_;
    return ahead < 0 ? ahead + std::ssize(places_) : ahead;
  }

 private:
  std::span<const NodeId> places_;
  Index start_;
};

/// For each node as the viewpoint numbers it, 1 if one of these rows names it.
std::vector<NodeId> mark_columns(const Csr& rows, const Viewpoint& seen) {
  std::vector<NodeId> marks(rows.columns);
  const auto columns = rows.indices.span<const NodeId>();
  parallel_for(rows.entries(), 1 << 16, [&](Index e) {
    const std::atomic_ref mark(marks[seen[columns[e]]]);
    if (mark.load(std::memory_order_relaxed) == 0) mark.store(1, std::memory_order_relaxed);
  });
  return marks;
}

ShardEdges shard_edges(const SharedCommunicator& communicator, const Holders& holders,
                       const Csr& held, const Partition& partition) {
  return with_halo(communicator, take_rows(holders, held, partition.items_of(communicator->rank())),
                   partition);
}

std::byte* bytes_of(const Tensor& tensor) {
  return tensor.storage().data.get();
}

void require_same_array(Communicator& communicator, std::string_view what, const Tensor& array) {
  require_alike(communicator, what, array.size() * size_of(array.dtype()),
                [&](Index at, std::span<char> block) {
                  std::memcpy(block.data(), bytes_of(array) + at, block.size());
                });
}

void require_same_matrix(Communicator& communicator, std::string_view what, const Csr& matrix) {
  communicator.require_same(what, matrix.offsets);
  require_same_array(communicator, what, matrix.indices);
  require_same_array(communicator, what, matrix.values);
}

/// Of those in parts, the files were compared.
void require_same_features(Communicator& communicator, std::string_view what,
                           const Features& features) {
  communicator.require_same(what, features.is_sparse() ? "sparse" : "dense");
  if (features.holders().are_several()) return;
  if (features.is_sparse()) return require_same_matrix(communicator, what, features.sparse());
  require_same_array(communicator, what, features.dense());
}

Features take_features(const GraphShard& graph, const Features& features) {
  Features own = take_rows(features, graph.ids());
  if (const auto flaw = own.is_sparse() ? std::nullopt : find_not_finite(own.dense())) {
    throw InputError(flaw->complaint(graph.id_of(flaw->row)));
  }
  return own;
}

}  // namespace

void require_alike(Communicator& communicator, std::string_view what, Index bytes,
                   const std::function<void(Index, std::span<char>)>& read) {
  constexpr Index block_bytes = 16 << 10;
  constexpr Index most_blocks = 1024;
  const Index step = std::max(block_bytes, bytes / most_blocks);
  std::string sample;
  for (Index at = 0; communicator.layout().processes && at < bytes; at += step) {
    const Index length = std::min(block_bytes, bytes - at);
    read(at, std::span(sample.append(length, 0)).last(length));
  }
  communicator.require_same(what, sample);
}

ShardEdges with_halo(const SharedCommunicator& communicator, Csr rows, const Partition& partition,
                     Slice slice) {
  const int me = communicator->rank();
  const Viewpoint seen(partition, me);
  std::vector<NodeId> columns = mark_columns(rows, seen);

  const Index own_rows = partition.size(me) * slice.count;
  std::vector<RemoteRow> needed;
  Index place = 0;
  for (int step = 0; step < partition.ranks(); ++step) {
    const int owner = (me + step) % partition.ranks();
    for (NodeId row = 0; row < partition.size(owner); ++row, ++place) {
      if (columns[place] == 0) continue;
      const NodeId there = row * slice.count + slice.number;
      columns[place] = step == 0 ? there : static_cast<NodeId>(own_rows + std::ssize(needed));
      if (step > 0) needed.push_back({owner, there});
    }
  }
  renumber_columns(rows, [&](NodeId node) { return columns[seen[node]]; });
  rows.columns = own_rows + std::ssize(needed);
  if (partition.ranks() == 1) return {rows, nullptr};
  return {rows, std::make_shared<const HaloPlan>(communicator, own_rows, std::move(needed))};
}

void require_same_graph(Communicator& communicator, const Graph& graph) {
  if (graph.holders().are_several()) return;  // whose files were compared
  require_same_matrix(communicator, "the graph", graph.incoming());
  communicator.require_same("the graph's direction", graph.symmetric() ? "both" : "one");
}

GraphShard::GraphShard(Context& context, Graph graph)
    : communicator_(std::make_shared<Communicator>(context)),
      graph_(std::move(graph)),
      incoming_{graph_.incoming(), nullptr} {}

GraphShard::GraphShard(SharedCommunicator communicator, const Graph& graph,
                       const Partition& partition)
    : communicator_(std::move(communicator)), graph_(graph), partition_(partition) {
  if (partition.ranks() != communicator_->size() || partition.items() != graph.nodes()) {
    throw InputError(
        fmt::format("a partition of {} nodes over {} ranks does not fit {} nodes and {} ranks",
                    partition.items(), partition.ranks(), graph.nodes(), communicator_->size()));
  }
  require_same_graph(*communicator_, graph);
  communicator_->require_same("the partition", partition.ordering());
  communicator_->require_same("the partition", Tensor::of(partition.starts()));
  ids_ = partition.items_of(communicator_->rank());
  incoming_ = shard_edges(communicator_, graph.holders(), graph.held_incoming(), partition);
}

ShardEdges GraphShard::outgoing() const {
  if (symmetric()) return incoming_;
  if (!partition_) return {graph_.outgoing(), nullptr};
  return shard_edges(communicator_, graph_.holders(), graph_.held_outgoing(), *partition_);
}

Csr GraphShard::rows_of_whole() const {
  return ids_ ? take_rows(graph_.holders(), graph_.held_incoming(), ids_) : graph_.incoming();
}

RemoteRow GraphShard::locate(NodeId node) const {
  if (!partition_) return {0, node};
  const NodeId place = partition_->places()[node];
  const auto after = std::ranges::upper_bound(partition_->starts(), place);
  return {static_cast<std::int32_t>(after - partition_->starts().begin() - 1),
          static_cast<NodeId>(place - after[-1])};
}

GraphShard GraphShard::with_edges(const Graph& graph) const {
  return partition_ ? GraphShard(communicator_, graph, *partition_) : GraphShard(context(), graph);
}

GraphShard GraphShard::without_weights() const {
  GraphShard shard = *this;
  shard.graph_ = graph_.without_weights();
  shard.incoming_.matrix.values = {};
  return shard;
}

Tensor GraphShard::take(const Tensor& whole) const {
  if (!whole) return whole;
  if (whole.rank() == 0 || whole.shape().front() != all_nodes()) {
    throw InputError(fmt::format("an array of shape {} lacks a row for each of {} nodes",
                                 to_string(whole.shape()), all_nodes()));
  }
  return ids_ ? take_rows(whole, ids_) : whole;
}

Tensor GraphShard::collect(const Tensor& rows) const {
  if (!partition_) return rows;
  const Index bytes = row_bytes(rows);
  const bool is_root = communicator_->rank() == 0;
  Tensor whole = is_root ? with_rows(rows, all_nodes()) : Tensor();
  // One rank at a time, so that rank 0 holds the whole and one shard.
  for (int owner = 0; owner < communicator_->size(); ++owner) {
    const Index count = partition_->size(owner);
    const Tensor received = with_rows(rows, is_root ? count : 0);
    Messages messages;
    if (owner == communicator_->rank()) {
      messages.sends.push_back({0, bytes_of(rows), count * bytes});
    }
    if (is_root) messages.receives.push_back({owner, bytes_of(received), count * bytes});
    communicator_->deliver(messages);
    const Tensor items = partition_->items_of(owner);
    const auto* ids = items.data<NodeId>();
    parallel_for(received.shape().front(), rows_per_block(bytes), [&](Index row) {
      std::memcpy(bytes_of(whole) + ids[row] * bytes, bytes_of(received) + row * bytes, bytes);
    });
    // Whoever waits hears from all, and so can name a silent rank.
    communicator_->barrier();
  }
  return whole;
}

DatasetShard shard_of(GraphShard graph, const Dataset& dataset) {
  DatasetShard shard{.graph = std::move(graph),
                     .features = dataset.features,
                     .edge_features = dataset.edge_features,
                     .classes = dataset.classes,
                     .task = dataset.task};
  Communicator& communicator = shard.graph.communicator();
  communicator.require_same("the labels", dataset.labels);
  communicator.require_same("the split", dataset.split);
  communicator.require_same("the number of features or classes",
                            to_string({width_of(dataset.features), dataset.classes}));
  require_same_features(communicator, "the edge features",
                        dataset.edge_features.value_or(Features()));
  shard.labels = shard.graph.take(dataset.labels);
  shard.split = shard.graph.take(dataset.split);
  if (!dataset.features) return shard;

  const Features& features = *dataset.features;
  if (features.rows() != shard.graph.all_nodes()) {
    throw InputError(fmt::format("the features have {} rows for {} nodes; give each node one",
                                 features.rows(), shard.graph.all_nodes()));
  }
  if (!shard.graph.ids()) return shard;
  require_same_features(communicator, "the features", features);
  try {
    shard.features = take_features(shard.graph, features);
  } catch (const InputError& error) {
    if (dataset.features_source.empty()) throw;
    fail_in(dataset.features_source, error.what());
  }
  if (features.holders().are_several()) release_free_memory();
  return shard;
}

const Features& features_of(const DatasetShard& shard) {
  if (!shard.features) throw InputError("the data set has no features; give each node some");
  return *shard.features;
}

void normalize_features(DatasetShard& shard) {
  const Features& features = features_of(shard);
  shard.features = features.normalized(shard.graph.communicator().min(features.smallest()));
}

ShardSize size_of_shard(const Graph& graph, const Partition& partition, int rank) {
  const Csr rows = take_rows(graph.incoming(), partition.items_of(rank));
  const Viewpoint seen(partition, rank);
  const std::vector<NodeId> marks = mark_columns(rows, seen);
  const auto is_remote = [&](NodeId node) { return seen[node] >= rows.rows; };
  return {.nodes = rows.rows,
          .edges = rows.entries(),
          .cut_edges = std::ranges::count_if(rows.indices.span<const NodeId>(), is_remote),
          .halo_rows = std::count(marks.begin() + rows.rows, marks.end(), 1)};
}

}  // namespace vicinal
