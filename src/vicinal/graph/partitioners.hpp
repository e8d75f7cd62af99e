// Deciding which rank owns which node. Every rank that runs these gets the same answer.
#pragma once

#include "vicinal/comm/communicator.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/halo/partition.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// Shards of equal load with small halos. The `readers` work it out together, each from a part of
/// the graph's rows. Neither their number nor their threads change it.
Partition cut_little(Communicator& readers, const Graph& graph, int ranks);
Partition cut_little(const Graph& graph, int ranks);

/// Ranges of ids, of equal load.
Partition cut_evenly(const Graph& graph, int ranks);

/// From each node's rank.
Partition partition_of(std::span<const NodeId> owners, int ranks);

/// The reverse, in int32.
Tensor owners_in(const Partition& partition);

/// Reads each node's rank, one to a line, as METIS writes them.
Partition read_partition(const Path& path, Index nodes, int ranks);

}  // namespace vicinal
