#include "vicinal/gnn/memory_estimate.hpp"

#include <algorithm>

#include "vicinal/compile/placement.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"
#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/region/kernel.hpp"

namespace vicinal {
namespace {

/// About as many rows of partial results as long rows are cut into.
Index split_chunks(const ShardSize& shard) {
  return shard.edges / 128;
}

Index workspace_of(const ir::Step& step, const ShardSize& shard, const ir::RowCounts& counts) {
  const ir::Value output = step.outputs.front();
  const Index waiting = shard.halo_rows > 0 ? shard.nodes : 0;
  if (const auto* product = step.as<ir::Matmul>()) {
    const ir::Value left = step.inputs.front();
    return gpu_matmul_workspace_bytes(
        {counts[output.rows()], output.width(),
         product->transposes.left ? counts[left.rows()] : left.width()});
  }
  if (step.as<ir::Spmm>() != nullptr) {
    return scratch_bytes(shard.halo_rows, output.width(), output.dtype()) +
           scratch_bytes(split_chunks(shard) + (is_16_bit(output.dtype()) ? waiting : 0),
                         output.width());
  }
  const auto* fused = step.as<ir::Fused>();
  if (fused == nullptr || !fused->region.is_on_edges) return 0;
  ir::Region band = fused->region;
  band.channels = band.band_channels();
  return scratch_bytes(waiting + shard.halo_rows, travelling_words(band)) +
         scratch_bytes(waiting + split_chunks(shard), partial_floats(band));
}

Index program_bytes(const std::vector<ir::Value>& outputs, const ShardSize& shard,
                    const ir::RowCounts& counts) {
  const auto is_input = [](ir::Value value) { return ir::made_by<ir::Input>(value) != nullptr; };
  const ir::Program program(outputs);
  const ir::NeededSteps needed(program, is_input);
  const auto arena = [&](const std::vector<const ir::Step*>& steps,
                         const std::vector<ir::Value>& kept) {
    std::vector<Index> workspaces(steps.size());
    std::ranges::transform(steps, workspaces.begin(), [&](const ir::Step* step) {
      return workspace_of(*step, shard, counts);
    });
    return ir::Placement(steps, workspaces, kept, counts, is_input).bytes();
  };
  Index constants = 0;
  for (const ir::Value constant : needed.constants) constants += counts.layout_of(constant).bytes();
  return std::max(arena(needed.once, needed.constants),
                  constants + arena(needed.each_run, outputs));
}

}  // namespace

Index estimate_memory(const ShardSize& shard, bool symmetric, const Workload& workload) {
  nn::Network network(workload.model,
                      {.dtype = workload.dtype,
                       .features = workload.has_constant_features ? ir::InputKind::constant
                                                                  : ir::InputKind::variable});
  ir::RowCounts counts;
  counts.set(network.function, network.graph.targets(), shard.nodes);
  std::vector<ir::Value> outputs;
  if (workload.training) {
    // Which edges a pruned loss leaves out is not known here, so all count.
    nn::TrainingForm form = *workload.training;
    if (form.training_hops) form.training_hops = 0;
    const nn::Training training(network, form);
    if (const auto& pruning = training.trained.pruning) {
      counts.set(network.function, pruning->levels().front(), workload.scored_nodes);
    }
    outputs = training.epoch;
  } else {
    outputs = {network.forward().logits};
  }

  Index bytes = program_bytes(outputs, shard, counts) + counts.layout_of(network.features).bytes();
  // Training adds two moments, and two copies of the best so far.
  for (const nn::Parameter& parameter : network.parameters) {
    bytes += (workload.training ? 5 : 1) * counts.layout_of(parameter.value).bytes();
  }
  if (network.edge_features) {
    const Index rows = shard.edges + (workload.training ? shard.cut_edges : 0);
    bytes += rows * (network.edge_features.width() * size_of(workload.dtype) +
                     (workload.training ? 8 : 0));
  }
  // An index and a factor for each edge; chunks, factors, ids and labels for each node.
  const Index directions = workload.training && !symmetric ? 2 : 1;
  return bytes + 16 * shard.nodes +
         directions *
             (8 * shard.edges + (shard.nodes + split_chunks(shard)) * Index{sizeof(Chunk)} +
              shard.halo_rows * Index{sizeof(RemoteRow)});
}

}  // namespace vicinal
