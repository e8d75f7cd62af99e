#include "vicinal/gnn/memory_estimate.hpp"

#include <algorithm>

#include "vicinal/gnn/readout.hpp"
#include "vicinal/ops/aggregate/schedule.hpp"
#include "vicinal/ops/matmul/matmul.hpp"

namespace vicinal {
namespace {

/// Matrices of a layer's output width that its gradient needs kept.
Index kept_by_layer(const Architecture& model) {
  const Index for_norm = model.norm == Norm::layer ? 2 : model.norm == Norm::batch ? 1 : 0;
  Index own = 1;
  if (has_heads(model.kind)) own = model.kind == ModelKind::gat ? 4 : 5;
  if (takes_extremes(model)) own = 2;
  return own + for_norm + (model.residual ? 1 : 0);
}

/// Matrices of the widest message that are in use at once, besides those.
Index in_flight(const Architecture& model) {
  if (model.kind == ModelKind::agnn) return model.hops + 4;
  const bool adds = model.kind == ModelKind::sage || has_hops(model.kind);
  return has_heads(model.kind) || adds ? 3 : 1;
}

/// Whether the last layer widens its rows after they have passed along the edges.
bool ends_in_product(const Architecture& model) {
  return !has_heads(model.kind) && model.kind != ModelKind::appnp &&
         model.widths.at(model.layers() - 1) < model.widths.back();
}

Index weights_to_a_layer(const Architecture& model) {
  if (model.kind == ModelKind::tag) return model.hops + 1;
  return model.kind == ModelKind::sage || model.kind == ModelKind::gatv2 ? 2 : 1;
}

}  // namespace

MemoryEstimate estimate_memory(const ShareSize& share, bool symmetric, const Workload& workload) {
  const Architecture& model = workload.model;
  const std::vector<Index>& widths = model.widths;
  const auto matrix = [&](Index width) {
    return scratch_bytes(share.nodes, width, workload.dtype);
  };
  const Index message = widest_message(model);
  // An index and a factor for each edge; chunks, factors, ids and labels for each node.
  const Index directions = workload.trains && !symmetric ? 2 : 1;
  const Index first_copies =
      (workload.drops ? 1 : 0) + (widths[0] < widths[1] ? hops_before_weights(model) : 0);
  MemoryEstimate estimate{
      .graph =
          directions * (8 * share.edges + (share.nodes + share.edges / 128) * Index{sizeof(Chunk)} +
                        share.halo_rows * Index{sizeof(RemoteRow)}) +
          16 * share.nodes,
      .features = (1 + first_copies) * matrix(widths.front()),
      .halo = scratch_bytes(share.halo_rows, message, workload.dtype)};
  // Attention packs what it sends, and totals that wait for the halo are float32.
  if (share.halo_rows > 0 && attends(model.kind)) {
    estimate.halo = 2 * estimate.halo + 4 * scratch_bytes(share.nodes, message);
  }
  if (share.halo_rows > 0 && is_narrow(workload.dtype)) {
    estimate.halo += scratch_bytes(share.nodes, message);
  }

  const auto scored = static_cast<Index>(workload.share_scored * static_cast<double>(share.nodes));
  Index kept = 0;
  Index widest = 0;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    const bool is_picked = i + 1 == widths.size() && ends_in_product(model);
    const Index output = !is_picked ? matrix(widths[i])
                                    : std::max(matrix(widths[i - 1]),
                                               scratch_bytes(scored, widths[i], workload.dtype));
    kept += kept_by_layer(model) * output;
    widest = std::max(widest, output);
    estimate.workspace = std::max(
        estimate.workspace, gpu_matmul_workspace_bytes({widths[i - 1], widths[i], share.nodes}));
    // Training adds a gradient, two moments and two copies of the best so far.
    estimate.weights += (workload.trains ? 6 : 1) * weights_to_a_layer(model) *
                        scratch_bytes(widths[i - 1] + 1, widths[i]);
  }
  estimate.activations = workload.trains ? kept + in_flight(model) * matrix(message)
                                         : (in_flight(model) > 1 ? 3 : 2) * widest;
  const bool skips_copy = workload.trains && scores_as_stored(workload.task, workload.dtype);
  if (is_narrow(workload.dtype) && !skips_copy) {
    estimate.activations += scratch_bytes(scored, widths.back());
  }
  return estimate;
}

}  // namespace vicinal
