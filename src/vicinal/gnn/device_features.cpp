#include "vicinal/gnn/device_features.hpp"

#include <algorithm>

#include "vicinal/ops/aggregate/sparse_product.hpp"
#include "vicinal/ops/matmul/streamed_matrix.hpp"

namespace vicinal {
namespace {

/// An entry of a sparse product costs about as much as ten of a dense one.
constexpr Index least_sparsity = 10;
/// Large enough to fill the link, and to hide what each tile costs to launch.
constexpr Index tile_bytes = Index{64} << 20;

bool lacks_room(const GraphShare& graph, const Workload& workload) {
  if (!graph.context().on_gpu()) return false;
  const Csr& edges = graph.incoming().matrix;
  const ShareSize size{
      .nodes = edges.rows, .edges = edges.entries(), .halo_rows = edges.columns - edges.rows};
  Communicator& communicator = graph.communicator();
  Index needed = estimate_memory(size, graph.symmetric(), workload).total();
  if (const Window* window = communicator.window()) {
    needed += window->bytes_for(widest_aggregation(workload.widths), {.most_rows = size.nodes});
  }
  // A tenth to spare, for what the estimate leaves out.
  return communicator.max(needed + needed / 10 -
                          graph.context().available_bytes(communicator.topology().sharers)) > 0;
}

}  // namespace

DeviceFeatures::DeviceFeatures(const DatasetShare& data, const Workload& workload,
                               std::optional<bool> stream) {
  const GraphShare& graph = data.graph;
  Context& context = graph.context();
  const Features& features = features_of(data);
  // Features narrower than the layer are aggregated before the product, which makes them dense.
  if (features.columns() >= workload.widths.at(1) &&
      least_sparsity * graph.communicator().sum(features.nonzeros()) <=
          graph.all_nodes() * features.columns()) {
    form_ = FeatureForm::sparse;
    factor_ = std::make_shared<const SparseMatrix>(context, features.sparse());
  } else if (stream ? *stream : lacks_room(graph, workload)) {
    form_ = FeatureForm::streamed;
    // In at least sixteen tiles, so that they take little of the room that is short.
    const Index sixteenth = scratch_bytes(features.rows(), features.columns()) / 16;
    factor_ = std::make_shared<const StreamedMatrix>(context, features.dense(),
                                                     std::min(tile_bytes, sixteenth));
  } else {
    dense_ = context.to_device(features.dense());
  }
}

}  // namespace vicinal
