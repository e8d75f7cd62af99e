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

/// For the workload on dense features, and `copies` aggregations of those.
bool lacks_room(const GraphShare& graph, const Workload& workload, Index copies) {
  if (!graph.context().on_gpu()) return false;
  const Csr& edges = graph.incoming().matrix;
  const ShareSize size{
      .nodes = edges.rows, .edges = edges.entries(), .halo_rows = edges.columns - edges.rows};
  Communicator& communicator = graph.communicator();
  const Index features = workload.model.widths.front();
  Index needed = estimate_memory(size, graph.symmetric(), workload).total();
  if (copies > 0) {
    // Aggregating at the features' width also takes a halo, and float32 totals for the chunks of
    // long rows and for the rows that wait for that halo.
    const Index totals = size.edges / 128 + (size.halo_rows > 0 ? size.nodes : 0);
    needed += scratch_bytes(copies * size.nodes + 2 * size.halo_rows, features, workload.dtype) +
              scratch_bytes(totals, features);
  }
  if (const Window* window = communicator.window()) {
    const Index width = std::max(widest_message(workload.model), copies > 0 ? features : 0);
    needed += window->bytes_for(words_for(width, workload.dtype), {.most_rows = size.nodes});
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
  const Architecture& model = workload.model;
  const bool must_be_dense = takes_extremes(model);

  // Without dropout, the first layer aggregates the same features in every epoch.
  Index hops = workload.trains && !workload.drops ? hops_before_weights(model) : 0;
  if (hops > 0 && (stream.value_or(false) || lacks_room(graph, workload, hops))) hops = 0;
  // Sparse features would still be aggregated in every epoch, and narrow ones before the product.
  const Index sparse_entries =
      graph.communicator().sum(features.nonzeros() + hops * graph.incoming().matrix.entries());
  if (!must_be_dense && features.columns() >= model.widths.at(1) &&
      least_sparsity * sparse_entries <= graph.all_nodes() * features.columns()) {
    form_ = FeatureForm::sparse;
    factor_ = std::make_shared<const SparseMatrix>(context, features.sparse(), workload.dtype);
    return;
  }
  const Tensor dense = convert(features.dense(), workload.dtype);
  if (!must_be_dense && hops == 0 && (stream ? *stream : lacks_room(graph, workload, 0))) {
    form_ = FeatureForm::streamed;
    // In at least sixteen tiles, so that they take little of the room that is short.
    const Index sixteenth = scratch_bytes(dense.rows(), dense.columns(), workload.dtype) / 16;
    factor_ =
        std::make_shared<const StreamedMatrix>(context, dense, std::min(tile_bytes, sixteenth));
  } else if (hops > 0) {
    constant_ = std::make_shared<Constant>(Constant{context.to_device(dense)});
  } else {
    dense_ = context.to_device(dense);
  }
}

Value DeviceFeatures::input_to(OpGraph& graph) const {
  if (constant_) return graph.input(constant_);
  return factor_ ? graph.input(factor_) : graph.input(dense_);
}

}  // namespace vicinal
