// A graph as kernels run on it: both directions, the edges' ids, the visit order, chunks, dense
// blocks and the halo. The trainer, PyTorch and imported models all use this one.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "vicinal/ir/attributes.hpp"
#include "vicinal/kernels/topology/padded.hpp"
#include "vicinal/kernels/topology/shard_edges.hpp"

namespace vicinal {

class Topology : public std::enable_shared_from_this<Topology> {
 public:
  /// The ranks of a job make theirs together, and make all calls on them together. An edge's id is
  /// its place in the shard's incoming matrix.
  explicit Topology(const GraphShard& graph, const TopologyOptions& options = {});
  /// It may be bipartite. An edge's id is its place in the list.
  Topology(Context& context, const EdgeList& edges);
  /// The same, of the edges that end on this rank, from its own rows and its halo.
  Topology(const std::shared_ptr<const HaloPlan>& halo, const EdgeList& edges,
           const TopologyOptions& options);
  /// Of a sample, on one rank.
  explicit Topology(const PaddedEdges& edges);

  /// Of a shard or a sample: see ir::with_self_loops.
  std::shared_ptr<const Topology> with_self_loops() const;
  /// Of a shard: the edges that end at these rows. They start at those `sources` of each rank, or
  /// at any rows if that is null. Both lists rise.
  std::shared_ptr<const Topology> block(const std::vector<NodeId>& targets,
                                        const std::vector<NodeId>* sources) const;
  /// The topology that this one gave its loops, or null if some were repeated. An SpMM runs on that
  /// and adds each node's own row times `added_loops`, which takes no copy of the graph.
  const std::shared_ptr<const Topology>& before_loops() const { return before_loops_; }
  const Tensor& added_loops() const { return added_loops_; }
  /// On the host, unless it is padded: each target's count of edges, or the sum of their weights.
  Tensor degrees(bool is_weighted) const;
  /// Of a list that comes again and again, with a search for a visit order. Only dense blocks
  /// change the bits of a result.
  std::shared_ptr<const Topology> tuned(Blocks blocks = Blocks::automatic) const;

  Communicator& communicator() const { return *communicator_; }
  Context& context() const { return communicator_->context(); }
  Index sources() const { return sources_; }
  Index targets() const { return targets_; }
  /// With the self loops of a list that were left out.
  Index edges() const { return edges_; }
  Index entries() const { return entries_; }
  const std::optional<PaddedEdges>& padded() const { return padded_; }

  const Adjacency& by(End end) const;
  bool has(End end) const { return sides_[number_of(end)].adjacency != nullptr; }
  /// Of a list.
  const SortedEdges& sorted(End end) const;
  /// Of each entry, as int64 on the device; absent where they are the entries' numbers.
  Tensor edge_ids(End end) const;
  /// How many ids those go up to. A shard's edges to other ranks follow its own.
  Index edge_id_count(End end) const;
  /// From features with a row for each entry of the whole graph's incoming matrix, the rows
  /// for the ids at that end, which include those at the targets.
  Tensor take_edges(const Features& whole, End end) const;
  /// From a matrix on the device with a row for each of its edges, one for each id at the sources.
  Tensor with_leaving_edges(const Tensor& rows) const;

  /// How rows move in the sums or passes that have been planned, here or with self loops.
  const SpmmPlan& in_use() const;

 private:
  struct Side {
    std::shared_ptr<const Adjacency> adjacency;
    std::optional<Tensor> edge_ids;
  };

  Topology(SharedCommunicator communicator, Index sources, Index targets);
  static std::size_t number_of(End end) { return static_cast<std::size_t>(end); }
  Side side_of_shard(End end) const;
  Side padded_side(End end) const;
  Side transposed_list() const;
  Side transposed_block() const;
  Side host_side(const NumberedEdges& edges) const;
  NumberedEdges outgoing_edges() const;
  const GraphShard& shard() const;

  SharedCommunicator communicator_;
  Index sources_;
  Index targets_;
  Index edges_ = 0;
  Index entries_ = 0;
  std::optional<GraphShard> shard_;
  std::optional<PaddedEdges> padded_;
  std::shared_ptr<const Topology> before_loops_;
  Tensor added_loops_;
  TopologyOptions options_;
  bool adds_loops_ = false;
  bool is_block_ = false;
  std::optional<Blocks> tuned_with_;
  Tensor node_ids_;  ///< of a shard
  mutable std::recursive_mutex mutex_;
  mutable std::array<Side, 2> sides_;
  mutable std::shared_ptr<const HaloPlan> leaving_;  ///< see NumberedEdges
  mutable std::optional<Exchange> leaving_exchange_;
  mutable std::weak_ptr<const Topology> looped_;
};

}  // namespace vicinal
