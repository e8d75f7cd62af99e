#include "vicinal/gnn/bound_network.hpp"

#include <fmt/format.h>

namespace vicinal {
namespace {

std::shared_ptr<const Topology> topology_for(const GraphShard& graph, const Architecture& model,
                                             const nn::ModelTraits& traits, const Tuning& tuning) {
  if (tuning.strategy == Strategy::direct && graph.incoming().halo && !traits.has_spmm) {
    throw InputError(
        fmt::format("--exchange direct is for plain aggregation, which {} does not run; choose "
                    "pipelined or bulk",
                    model.type->name));
  }
  return std::make_shared<const Topology>(
      traits.reads_edge_weights ? graph : graph.without_weights(),
      TopologyOptions{tuning, traits.widest_message});
}

/// Rows that are narrow would be mostly padding, and there is one for each edge.
Tensor edge_rows_on_device(Context& context, const Tensor& rows) {
  if (!context.on_gpu()) return rows;
  Tensor placed = context.empty(Layout::contiguous(rows.dtype(), rows.shape()));
  context.copy(placed, rows);
  return placed;
}

}  // namespace

BoundNetwork::BoundNetwork(const Model& model, const DatasetShard& data,
                           const NetworkOptions& options)
    : model_(&model),
      traits_(nn::traits_of(model.architecture())),
      features_(data,
                {model.architecture(), storage_of(options.precision), options.training,
                 options.scored_nodes},
                traits_, options.stream_features),
      topology_(topology_for(data.graph, model.architecture(), traits_, options.tuning)),
      network_(model.architecture(),
               {.dtype = storage_of(options.precision),
                .features = features_.kind,
                .is_weighted = traits_.reads_edge_weights && data.graph.whole().weighted(),
                .options = {.is_distributed = data.graph.communicator().size() > 1,
                            .allows_tf32 = options.precision == Precision::tf32}}),
      bindings_(data.graph.shared_communicator()) {
  Context& context = data.graph.context();
  bindings_.bind(network_.graph, topology_);
  bindings_.set_ids(network_.graph.targets(), context.to_device(data.graph.ids()));
  if (features_.factor) {
    bindings_.bind(network_.features, features_.factor);
  } else {
    bindings_.bind(network_.features, features_.dense);
  }
  bindings_.bind(
      network_.node_count,
      context.to_device(Tensor::of(std::vector{static_cast<float>(data.graph.all_nodes())})));
  if (!network_.edge_features) return;
  const Tensor rows =
      topology_->take_edges(data.edge_features, options.training ? End::source : End::target);
  bindings_.bind(network_.edge_features,
                 edge_rows_on_device(context, convert(rows, network_.features.dtype())));
}

Executable BoundNetwork::compile(const std::vector<ir::Value>& outputs,
                                 const ExecutableOptions& options) {
  for (const nn::Parameter& parameter : network_.parameters) {
    bindings_.bind(parameter.value, model_->parameters()[model_->place_of(parameter)]);
  }
  return {ir::Program(outputs), bindings_, options};
}

RunFacts BoundNetwork::facts() const {
  const SpmmPlan& plan = topology_->in_use();
  return {features_.form, plan.tuning(traits_.widest_message),
          topology_->communicator().sum(plan.rows_moved())};
}

}  // namespace vicinal
