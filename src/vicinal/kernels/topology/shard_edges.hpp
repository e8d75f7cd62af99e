// A rank's edges on the host, grouped by either end, together with their ids.
#pragma once

#include "vicinal/graph/shard.hpp"
#include "vicinal/kernels/topology/edge_list.hpp"

namespace vicinal {

struct NumberedEdges {
  ShardEdges edges;
  Tensor ids;  ///< int64, of each entry; absent where they are the entries' numbers
  Index id_count;
  /// Its rows are values on edges, and its halo those of the edges that end on other ranks. Their
  /// ids follow this rank's own.
  std::shared_ptr<const HaloPlan> leaving = {};
};

/// Of a list of int32 on the host, whose sources are the halo's own rows and then the others.
NumberedEdges by_target(const EdgeList& list, std::shared_ptr<const HaloPlan> halo);

/// Each edge goes to its source's rank, so all ranks call this together. The weights are left out.
NumberedEdges by_source(const NumberedEdges& incoming);
/// The same with the weights, and without the ids.
ShardEdges transposed(const ShardEdges& edges);

/// Of some of a shard's rows, which it renumbers. Its columns become the places among each rank's
/// `sources`, unless that is null, and its halo those that the rows name.
ShardEdges with_sources_among(ShardEdges rows, const std::vector<NodeId>* sources);

}  // namespace vicinal
