#include "vicinal/gnn/memory_estimate.hpp"

#include <algorithm>

#include "vicinal/ops/aggregate/schedule.hpp"
#include "vicinal/ops/matmul/matmul.hpp"

namespace vicinal {

Index widest_aggregation(const std::vector<Index>& widths) {
  Index widest = 0;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    widest = std::max(widest, std::min(widths[i - 1], widths[i]));
  }
  return widest;
}

MemoryEstimate estimate_memory(const ShareSize& share, bool symmetric, const Workload& workload) {
  const std::vector<Index>& widths = workload.widths;
  const auto matrix = [&](Index width) { return scratch_bytes(share.nodes, width); };
  // An index and a factor for each edge; chunks, factors, ids and labels for each node.
  const Index directions = workload.trains && !symmetric ? 2 : 1;
  const Index first_copies = (workload.drops ? 1 : 0) + (widths[0] < widths[1] ? 1 : 0);
  MemoryEstimate estimate{
      .graph =
          directions * (8 * share.edges + (share.nodes + share.edges / 128) * Index{sizeof(Chunk)} +
                        share.halo_rows * Index{sizeof(RemoteRow)}) +
          16 * share.nodes,
      .features = (1 + first_copies) * matrix(widths.front()),
      .halo = scratch_bytes(share.halo_rows, widest_aggregation(widths))};

  Index kept = 0;
  Index widest = 0;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    kept += matrix(widths[i]);
    widest = std::max(widest, matrix(widths[i]));
    estimate.workspace = std::max(
        estimate.workspace, gpu_matmul_workspace_bytes({widths[i - 1], widths[i], share.nodes}));
    // Training adds a gradient, two moments and the best so far.
    estimate.weights += (workload.trains ? 5 : 1) * scratch_bytes(widths[i - 1] + 1, widths[i]);
  }
  estimate.activations = workload.trains ? kept + matrix(widest_aggregation(widths)) : 2 * widest;
  return estimate;
}

}  // namespace vicinal
