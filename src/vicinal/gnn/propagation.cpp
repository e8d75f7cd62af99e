#include "vicinal/gnn/propagation.hpp"

namespace vicinal {

AggregateOptions aggregation_of(const Architecture& model) {
  AggregateOptions options{.reduce = Reduce::gcn,
                           .width = widest_message(model),
                           .adds_self_loops = model.kind != ModelKind::tag};
  if (model.kind == ModelKind::sage) options.reduce = model.aggregator;
  if (model.kind == ModelKind::gin) {
    options.reduce = Reduce::sum;
    options.self_weight = 1 + model.epsilon;
  }
  return options;
}

Propagation::Propagation(const GraphShare& graph, const Architecture& model, const Tuning& wanted,
                         bool backward)
    : communicator(graph.shared_communicator()), all_nodes(graph.all_nodes()) {
  const GraphShare edges = reads_edge_weights(model.kind) ? graph : graph.without_weights();
  const Index width = widest_message(model);
  if (attends(model.kind)) {
    attention = std::make_shared<const AttentionPlan>(
        edges, AttentionOptions{.backward = backward, .tuning = wanted, .width = width});
  } else {
    AggregateOptions options = aggregation_of(model);
    options.backward = backward;
    options.tuning = wanted;
    sums = std::make_shared<const AggregatePlan>(edges, options);
  }
  tuning = sums ? sums->tuning(width) : attention->tuning(width);
  rows_moved = communicator->sum(sums ? sums->rows_moved() : attention->rows_moved());
}

}  // namespace vicinal
