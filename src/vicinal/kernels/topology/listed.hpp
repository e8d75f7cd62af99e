// Topologies of lists that lie on the host, for picking and pooling rows.
#pragma once

#include "vicinal/kernels/topology/topology.hpp"

namespace vicinal {

/// Within one rank.
std::shared_ptr<const Topology> local_topology(Context& context, const std::vector<NodeId>& sources,
                                               Index source_count,
                                               const std::vector<NodeId>& targets,
                                               Index target_count);

/// From rows of any rank, of which this one has `own_rows`, to its own targets. All ranks make
/// theirs together.
std::shared_ptr<const Topology> topology_across(const SharedCommunicator& communicator,
                                                const std::vector<RemoteRow>& sources,
                                                Index own_rows, const std::vector<NodeId>& targets,
                                                Index target_count);

/// A target for each of these nodes of the whole graph, which is its one source.
std::shared_ptr<const Topology> picker_of(const GraphShard& graph,
                                          const std::vector<NodeId>& nodes);

}  // namespace vicinal
