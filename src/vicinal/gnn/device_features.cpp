#include "vicinal/gnn/device_features.hpp"

#include <algorithm>

#include "vicinal/kernels/matmul/streamed_matrix.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/spmm/sparse_product.hpp"

namespace vicinal {
namespace {

/// An entry of a sparse product costs about as much as ten of a dense one.
constexpr Index least_sparsity = 10;
/// Large enough to fill the link, and to hide what each tile costs to launch.
constexpr Index tile_bytes = Index{64} << 20;

bool lacks_room(const GraphShard& graph, const Workload& workload, Index widest_message) {
  if (!graph.context().on_gpu() || !is_estimable(workload.model)) return false;
  const Csr& edges = graph.incoming().matrix;
  const ShardSize size{
      .nodes = edges.rows, .edges = edges.entries(), .halo_rows = edges.columns - edges.rows};
  Communicator& communicator = graph.communicator();
  Index needed = estimate_memory(size, graph.symmetric(), workload);
  if (const Window* window = communicator.window()) {
    needed +=
        window->bytes_for(words_for(widest_message, workload.dtype), {.most_rows = size.nodes});
  }
  // A tenth to spare, for what the estimate leaves out.
  return communicator.max(needed + needed / 10 -
                          graph.context().available_bytes(communicator.layout().sharers)) > 0;
}

/// A limit on memory says that none is to spare.
bool can_spare(const GraphShard& graph, Index columns) {
  const Context& context = graph.context();
  Communicator& communicator = graph.communicator();
  const bool is_whole_gpu =
      context.on_gpu() && context.capacity_bytes(1) == context.info().memory_bytes;
  const Index room = is_whole_gpu ? context.capacity_bytes(communicator.layout().sharers) / 32 : -1;
  return communicator.max(scratch_bytes(graph.nodes(), columns) - room) <= 0;
}

}  // namespace

DeviceFeatures::DeviceFeatures(const DatasetShard& data, Workload workload,
                               const nn::ModelTraits& traits, std::optional<bool> stream) {
  const GraphShard& graph = data.graph;
  const Features& features = features_of(data);
  const bool may_be_factor = traits.takes_sparse_features;

  // Without dropout, the first layer aggregates the same features in every epoch.
  const bool repeats = workload.training && workload.training->noise.dropout.rate == 0;
  bool& is_constant = workload.has_constant_features;
  is_constant = workload.training && traits.hops_before_weights > 0 && !stream.value_or(false);
  // Scoring does so with dropout too, which is worth a small part of a GPU's memory.
  const Index kept_columns = traits.hops_before_weights * features.columns();
  is_constant = is_constant && (repeats || (!traits.has_regions && can_spare(graph, kept_columns)));
  is_constant = is_constant &&
                !lacks_room(graph, workload, std::max(traits.widest_message, features.columns()));
  // Sparse features would still be aggregated in every epoch, and narrow ones before the product.
  const Index hops = is_constant && repeats ? traits.hops_before_weights : 0;
  const Index most_entries = graph.all_nodes() * features.columns() / least_sparsity;
  const Index sparse_entries = graph.communicator().sum(features.nonzeros(most_entries) +
                                                        hops * graph.incoming().matrix.entries());
  if (may_be_factor && features.columns() >= workload.model.widths.at(1) &&
      sparse_entries <= most_entries) {
    form = FeatureForm::sparse;
    kind = ir::InputKind::factor;
    return;
  }
  if (traits.takes_streamed_features && !is_constant &&
      (stream ? *stream : lacks_room(graph, workload, traits.widest_message))) {
    form = FeatureForm::streamed;
    kind = ir::InputKind::factor;
  }
  if (is_constant) kind = ir::InputKind::constant;
}

void DeviceFeatures::bind(const DatasetShard& data, ir::Value input, Bindings& bindings) const {
  Context& context = bindings.context();
  const Features& features = features_of(data);
  if (form == FeatureForm::sparse) {
    return bindings.bind(
        input, std::make_shared<const SparseMatrix>(context, features.sparse(), input.dtype()));
  }
  if (form == FeatureForm::dense) {
    return bindings.bind(input, to_device_as(context, features.dense(), input.dtype()));
  }
  const Tensor rows = convert(features.dense(), input.dtype());
  // In at least sixteen tiles, so that they take little of the room that is short.
  const Index sixteenth = scratch_bytes(rows.rows(), rows.columns(), input.dtype()) / 16;
  bindings.bind(input, std::make_shared<const StreamedMatrix>(context, rows,
                                                              std::min(tile_bytes, sixteenth)));
}

}  // namespace vicinal
