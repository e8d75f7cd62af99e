#include "vicinal/kernels/topology/shard_edges.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/renumber.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal {
namespace {

struct Edge {
  NodeId source;
  NodeId target;
  NodeId id;
};

class Listing {
 public:
  void add(NodeId row, NodeId column, Index id) {
    rows_.push_back(row);
    columns_.push_back(column);
    ids_.push_back(static_cast<NodeId>(id));
  }

  NumberedEdges sorted(Index rows, Index columns, Index id_count) const {
    if (id_count > std::numeric_limits<NodeId>::max()) {
      throw InputError(
          "values on edges are kept for at most 2,147,483,647 edges on a rank; use more ranks");
    }
    const auto [pattern, places] = sort_entries(rows, columns, {rows_, columns_});
    const Tensor ids = Tensor::host(DType::int64, {pattern.entries()});
    parallel_for(ids.size(), 1 << 16,
                 [&, from = places.data<NodeId>(), to = ids.data<Index>()](Index e) {
                   to[e] = ids_[from[e]];
                 });
    return {{pattern, nullptr}, ids, id_count};
  }

 private:
  std::vector<NodeId> rows_;
  std::vector<NodeId> columns_;
  std::vector<NodeId> ids_;
};

}  // namespace

NumberedEdges by_target(const EdgeList& list, std::shared_ptr<const HaloPlan> halo) {
  const auto sources = list.sources.span<const NodeId>();
  const auto targets = list.targets.span<const NodeId>();
  Listing listing;
  Index id = 0;
  for (; id < std::ssize(sources); ++id) {
    if (!list.renews_loops || sources[id] != targets[id]) listing.add(targets[id], sources[id], id);
  }
  for (NodeId node = 0; list.renews_loops && node < list.target_count; ++node) {
    listing.add(node, node, id++);
  }
  NumberedEdges incoming = listing.sorted(list.target_count, halo->own_rows() + halo->rows(), id);
  incoming.edges.halo = std::move(halo);
  return incoming;
}

NumberedEdges by_source(const NumberedEdges& incoming) {
  const auto& [matrix, halo] = incoming.edges;
  const Index own_sources = halo ? halo->own_rows() : matrix.columns;
  const CsrView in = view_of(matrix);
  const Index* ids = incoming.ids.data<Index>();
  Listing listing;
  std::vector<std::vector<Edge>> cut(halo ? halo->communicator().size() : 0);
  for (NodeId target = 0; target < matrix.rows; ++target) {
    for (Index e = in.offsets[target]; e < in.offsets[target + 1]; ++e) {
      const Index id = ids != nullptr ? ids[e] : e;
      if (in.indices[e] < own_sources) {
        listing.add(in.indices[e], target, id);
      } else {
        const RemoteRow source = halo->needed()[in.indices[e] - own_sources];
        cut[source.owner].push_back({source.row, target, static_cast<NodeId>(id)});
      }
    }
  }
  if (!halo) return listing.sorted(own_sources, matrix.rows, incoming.id_count);

  const SharedCommunicator& communicator = halo->shared_communicator();
  cut = communicator->all_to_all<Edge>({cut.begin(), cut.end()});
  std::vector<RemoteRow> targets;
  std::vector<RemoteRow> leaving;
  for (int step = 1; step < communicator->size(); ++step) {
    const int peer = (communicator->rank() + step) % communicator->size();
    for (NodeId last = -1; const Edge& edge : cut[peer]) {
      if (std::exchange(last, edge.target) != edge.target) targets.push_back({peer, edge.target});
      listing.add(edge.source, static_cast<NodeId>(matrix.rows + std::ssize(targets) - 1),
                  incoming.id_count + std::ssize(leaving));
      leaving.push_back({peer, edge.id});
    }
  }
  NumberedEdges outgoing = listing.sorted(own_sources, matrix.rows + std::ssize(targets),
                                          incoming.id_count + std::ssize(leaving));
  outgoing.edges.halo =
      std::make_shared<const HaloPlan>(communicator, matrix.rows, std::move(targets));
  outgoing.leaving =
      std::make_shared<const HaloPlan>(communicator, incoming.id_count, std::move(leaving));
  return outgoing;
}

ShardEdges transposed(const ShardEdges& edges) {
  if (!edges.halo) return {transpose(edges.matrix), nullptr};
  NumberedEdges outgoing = by_source({edges, {}, edges.matrix.entries()});
  if (edges.matrix.values) {
    const auto ids = outgoing.ids.span<const Index>();
    outgoing.edges.matrix.values =
        take_rows(outgoing.leaving->extend(edges.matrix.values),
                  Tensor::of(std::vector<NodeId>(ids.begin(), ids.end())));
  }
  return outgoing.edges;
}

ShardEdges with_sources_among(ShardEdges rows, const std::vector<NodeId>* sources) {
  Csr& matrix = rows.matrix;
  std::shared_ptr<const HaloPlan>& halo = rows.halo;
  if (sources == nullptr && !halo) return rows;
  const Index own = halo ? halo->own_rows() : matrix.columns;
  const Index kept = sources == nullptr ? own : std::ssize(*sources);
  Tensor places = Tensor::of(sources == nullptr ? all_up_to(own) : places_in(*sources, own));
  if (halo) places = halo->extend(places);
  auto* columns = places.data<NodeId>();
  std::vector<RemoteRow> needed;
  if (halo) {
    std::vector<bool> is_named(matrix.columns);
    for (const NodeId column : matrix.indices.span<const NodeId>()) is_named[column] = true;
    for (Index column = own; column < matrix.columns; ++column) {
      if (!is_named[column]) continue;
      needed.push_back({halo->needed()[column - own].owner, columns[column]});
      columns[column] = static_cast<NodeId>(kept + std::ssize(needed) - 1);
    }
  }
  renumber_columns(matrix, [&](NodeId column) { return columns[column]; });
  matrix.columns = kept + std::ssize(needed);
  if (halo) {
    halo = std::make_shared<const HaloPlan>(halo->shared_communicator(), kept, std::move(needed));
  }
  return rows;
}

}  // namespace vicinal
