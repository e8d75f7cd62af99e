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

}  // namespace vicinal
