// What one rank holds of a graph and of a data set.
#pragma once

#include <memory>

#include "vicinal/graph/dataset.hpp"
#include "vicinal/halo/halo_plan.hpp"
#include "vicinal/halo/partition.hpp"

namespace vicinal {

/// The edges at a rank's nodes, in one direction. The columns are the rank's own nodes and then its
/// halo, and with a halo each row is sorted by column.
struct ShardEdges {
  Csr matrix;
  std::shared_ptr<const HaloPlan> halo;  ///< null for a rank that is alone
};

/// One of the parts of each node's row. Each then counts as a row itself.
struct Slice {
  int number = 0;
  int count = 1;
};

/// Of rows whose columns are the partition's items, which it renumbers. All ranks call it together.
ShardEdges with_halo(const SharedCommunicator& communicator, Csr rows, const Partition& partition,
                     Slice slice = {});

/// Compares many bytes by a sample, since a rank should read little more of them than its rows.
void require_alike(Communicator& communicator, std::string_view what, Index bytes,
                   const std::function<void(Index at, std::span<char> block)>& read);

/// Each process read its own copy, and one that differs would give wrong sums without a sign.
void require_same_graph(Communicator& communicator, const Graph& graph);

class GraphShard {
 public:
  /// The whole graph, for a rank that is alone. It copies nothing.
  GraphShard(Context& context, Graph graph);
  /// All ranks make theirs together. It reads, and checks, only this rank's rows of the graph.
  GraphShard(SharedCommunicator communicator, const Graph& graph, const Partition& partition);

  Communicator& communicator() const { return *communicator_; }
  const SharedCommunicator& shared_communicator() const { return communicator_; }
  Context& context() const { return communicator_->context(); }
  Index nodes() const { return incoming_.matrix.rows; }
  Index all_nodes() const { return graph_.nodes(); }
  /// It may lie in parts, and otherwise only a rank's own rows of it have been checked.
  const Graph& whole() const { return graph_; }
  bool symmetric() const { return graph_.symmetric(); }
  /// Each row's id in the whole graph, as int32. Absent where the two are the same.
  const Tensor& ids() const { return ids_; }
  Index id_of(Index row) const { return ids_ ? ids_.data<NodeId>()[row] : row; }

  const ShardEdges& incoming() const { return incoming_; }
  /// Built anew, by all ranks together, unless the graph is symmetric.
  ShardEdges outgoing() const;

  /// Its rows of the whole graph's incoming matrix, fetched by all ranks together.
  Csr rows_of_whole() const;

  /// Which rank has a node of the whole graph, and in which row.
  RemoteRow locate(NodeId node) const;
  /// Of other edges between the same nodes, by all ranks together.
  GraphShard with_edges(const Graph& graph) const;
  /// The same edges, each of weight 1.
  GraphShard without_weights() const;

  /// This rank's rows of a host tensor that has a row for every node.
  Tensor take(const Tensor& whole) const;
  /// The reverse: rank 0 gets every rank's rows, in the order of the ids, and the others nothing.
  Tensor collect(const Tensor& rows) const;

 private:
  SharedCommunicator communicator_;
  Graph graph_;
  std::optional<Partition> partition_;
  Tensor ids_;
  ShardEdges incoming_;
};

struct DatasetShard {
  GraphShard graph;
  std::optional<Features> features = {};
  std::optional<Features> edge_features = {};  ///< of the whole graph, as in a Dataset
  Tensor labels = {};
  Tensor split = {};
  Index classes = 0;
  Task task = Task::classes;
};

DatasetShard shard_of(GraphShard graph, const Dataset& dataset);

/// Throws an InputError if it has none.
const Features& features_of(const DatasetShard& shard);

/// `Features::normalized`, as if on the whole data set. All ranks call it together.
void normalize_features(DatasetShard& shard);

struct ShardSize {
  Index nodes = 0;
  Index edges = 0;
  Index cut_edges = 0;  ///< whose source is another rank's
  Index halo_rows = 0;
};

/// What a rank's shard would be, without making it.
ShardSize size_of_shard(const Graph& graph, const Partition& partition, int rank);

}  // namespace vicinal
