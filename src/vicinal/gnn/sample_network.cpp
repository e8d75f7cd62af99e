#include "vicinal/gnn/sample_network.hpp"

#include <algorithm>

#include "vicinal/graph/rows.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal {
namespace {

/// The network's graph, or one relation's, in the whole view.
Graph graph_in(const ViewShard& view, const nn::Network& network, ir::GraphRef graph) {
  const Graph& whole = view.data.graph.whole();
  if (graph == network.graph) return whole;
  const auto relation =
      std::ranges::find(network.relations, graph, &nn::Network::RelationInputs::graph) -
      network.relations.begin();
  std::vector<NodeId> entries = all_up_to(whole.edges());
  std::erase_if(entries, [&](NodeId e) { return view.relations()[e] != relation; });
  return {whole.nodes(), list_edges(whole).take(entries).view()};
}

Tensor degrees_in(const ViewShard& view, const nn::Network& network, const ir::Degree& degree) {
  const int plain = network.function.info(degree.graph).without_loops;
  const Graph graph = graph_in(
      view, network, plain < 0 ? degree.graph : ir::GraphRef{degree.graph.function, plain});
  const auto topology = std::make_shared<const Topology>(
      GraphShard(view.data.graph.context(), degree.is_weighted ? graph : graph.without_weights()));
  return (plain < 0 ? topology : topology->with_self_loops())->degrees(degree.is_weighted);
}

}  // namespace

SampleNetwork::SampleNetwork(const Model& model, std::shared_ptr<StoredView> stored,
                             const NetworkOptions& options)
    : model_(&model),
      stored_(std::move(stored)),
      has_gradients_(options.training.has_value()),
      bound_(model, stored_->view(), options) {}

void SampleNetwork::read_whole_graph() {
  const nn::Network& network = bound_.network();
  const ViewShard& view = stored_->view();
  Communicator& ranks = view.data.graph.communicator();
  Bindings bindings = bound_.with_parameters();
  for (const ir::Node& node : network.function.nodes()) {
    const auto* degree = node.as<ir::Degree>();
    if (degree == nullptr || !degree->is_of_larger) continue;
    const Tensor all = degrees_in(view, network, *degree);
    degrees_.emplace_back(node.outputs.front(), stored_->store(all.reshape({all.size()})));
    if (network.graph_means.empty()) continue;
    bindings.bind(node.outputs.front(), ranks.context().to_device(all));
  }
  stored_->store_inputs(network);
  if (network.graph_means.empty()) return;
  // Every rank has all nodes here, and so the sums and the count are as many times too large.
  const auto count = static_cast<float>(ranks.sum(view.bind_present(network, true, bindings)));
  bindings.bind(network.node_count, ranks.context().to_device(Tensor::of(std::vector{count})));
  const Executable measuring(ir::Program(network.graph_means), bindings, {.captures = false});
  for (Index i = 0; const ir::Value mean : network.graph_means) {
    means_.emplace_back(mean, measuring.result(i++));
  }
}

Bindings SampleNetwork::blank() const {
  Bindings bindings = bound_.with_parameters();
  for (const auto& [value, mean] : means_) bindings.bind(value, mean);
  return bindings;
}

BoundSample SampleNetwork::bind(const std::shared_ptr<Recording>& recording, const Seeds& seeds,
                                const std::vector<Index>& fanouts, const ir::Pruning* pruning,
                                FeatureUse features) {
  Fanouts of_hops;
  for (const Index fanout : fanouts) of_hops.push_back({fanout});
  BoundSample bound(network(), *stored_, recording, stored_->sampler()(*recording, seeds, of_hops),
                    blank(), pruning);
  for (const auto& [value, all] : degrees_) {
    bound.bindings().bind(value, all.take(*recording, bound.sample().nodes));
  }
  bound.bind_features(features, has_gradients_);
  for (const nn::Parameter& parameter : network().parameters) {
    if (!parameter.value.rows().is_of_table()) continue;
    bound.bind_state(parameter.value, model_->parameters()[model_->place_of(parameter)]);
  }
  return bound;
}

}  // namespace vicinal
