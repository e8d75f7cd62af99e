#include "vicinal/gnn/bound_network.hpp"

#include <fmt/format.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {
namespace {

bool is_whole(const NetworkOptions& options) {
  return options.coverage == ir::Coverage::whole;
}

}  // namespace

BoundNetwork::BoundNetwork(const Model& model, const ViewShard& first,
                           const NetworkOptions& options)
    : model_(&model),
      options_(options),
      traits_(nn::traits_of(model.architecture())),
      features_(first.data,
                {model.architecture(), storage_of(options.precision),
                 is_whole(options) ? options.training : std::nullopt, options.scored_nodes},
                traits_, is_whole(options) ? options.stream_features : false),
      network_(
          model.architecture(),
          {.dtype = storage_of(options.precision),
           .features = features_.kind,
           .is_weighted = traits_.reads_edge_weights && (first.data.graph.whole().weighted() ||
                                                         options.coverage == ir::Coverage::sample),
           .options = {.is_distributed = first.data.graph.communicator().size() > 1,
                       .allows_tf32 = options.precision == Precision::tf32},
           .coverage = options.coverage,
           .sampled_hops = traits_.hops,
           .has_later_nodes = first.has_later_nodes(),
           .takes_table_rows = options.takes_table_rows}),
      blank_(first.data.graph.shared_communicator()) {
  const Strategy strategy = options.tuning.strategy;
  if ((strategy == Strategy::direct || strategy == Strategy::columns) &&
      first.data.graph.incoming().halo && !traits_.has_spmm) {
    throw InputError(
        fmt::format("--exchange {} is for plain aggregation, which {} does not run; choose "
                    "pipelined or bulk",
                    name_of(strategy), model.architecture().type->name));
  }
}

Bindings BoundNetwork::with_parameters() const {
  Bindings bindings = blank_.fresh();
  for (const nn::Parameter& parameter : network_.parameters) {
    if (parameter.value.rows().is_of_table()) continue;
    const Tensor& values = model_->parameters()[model_->place_of(parameter)];
    if (bindings.context().on_gpu() && is_mapped(values.storage())) {
      refuse_gpu_bytes(values.layout().bytes(), bindings.context().available_bytes());
    }
    bindings.bind(parameter.value, values);
  }
  return bindings;
}

Bindings BoundNetwork::bind(const ViewShard& view) {
  Bindings bindings = with_parameters();
  features_.bind(view.data, network_.features, bindings);
  view.bind(network_, bindings,
            {traits_.reads_edge_weights,
             {options_.tuning, traits_.widest_message},
             options_.training.has_value()});
  if (!topology_) topology_ = bindings.topology(network_.graph);
  return bindings;
}

RunFacts BoundNetwork::facts() const {
  if (topology_->communicator().size() == 1) return {features_.form};
  const SpmmPlan& plan = topology_->in_use();
  return {features_.form, plan.tuning(traits_.widest_message),
          topology_->communicator().sum(plan.rows_moved())};
}

}  // namespace vicinal
