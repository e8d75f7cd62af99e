#include "vicinal/kernels/topology/listed.hpp"

#include <algorithm>

#include "vicinal/graph/listed_edges.hpp"

namespace vicinal {

std::shared_ptr<const Topology> local_topology(Context& context, const std::vector<NodeId>& sources,
                                               Index source_count,
                                               const std::vector<NodeId>& targets,
                                               Index target_count) {
  return std::make_shared<const Topology>(
      context, EdgeList{context.to_device(Tensor::of(sources)),
                        context.to_device(Tensor::of(targets)), source_count, target_count});
}

std::shared_ptr<const Topology> topology_across(const SharedCommunicator& communicator,
                                                const std::vector<RemoteRow>& sources,
                                                Index own_rows, const std::vector<NodeId>& targets,
                                                Index target_count) {
  const int me = communicator->rank();
  const int ranks = communicator->size();
  const auto turn = [&](RemoteRow row) {
    return std::pair((row.owner - me + ranks) % ranks, row.row);
  };
  std::vector<RemoteRow> halo;
  std::ranges::copy_if(sources, std::back_inserter(halo),
                       [&](RemoteRow row) { return row.owner != me; });
  std::ranges::sort(halo, {}, turn);
  halo.erase(std::ranges::unique(halo, {}, turn).begin(), halo.end());
  std::vector<NodeId> columns(sources.size());
  std::ranges::transform(sources, columns.begin(), [&](RemoteRow row) {
    if (row.owner == me) return row.row;
    return static_cast<NodeId>(
        own_rows + (std::ranges::lower_bound(halo, turn(row), {}, turn) - halo.begin()));
  });
  if (ranks == 1) {
    return local_topology(communicator->context(), columns, own_rows, targets, target_count);
  }
  const EdgeList edges{Tensor::of(columns), Tensor::of(targets), own_rows + std::ssize(halo),
                       target_count};
  return std::make_shared<const Topology>(
      std::make_shared<const HaloPlan>(communicator, own_rows, std::move(halo)), edges,
      TopologyOptions());
}

std::shared_ptr<const Topology> picker_of(const GraphShard& graph,
                                          const std::vector<NodeId>& nodes) {
  std::vector<RemoteRow> rows(nodes.size());
  std::ranges::transform(nodes, rows.begin(), [&](NodeId node) { return graph.locate(node); });
  return topology_across(graph.shared_communicator(), rows, graph.nodes(),
                         all_up_to(std::ssize(nodes)), std::ssize(nodes));
}

}  // namespace vicinal
