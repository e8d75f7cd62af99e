#include "cli/bench/inputs.hpp"

#include "vicinal/core/parallel.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/communities.hpp"
#include "vicinal/graph/generate.hpp"
#include "vicinal/graph/renumber.hpp"

namespace vicinal::cli {

Dataset load_benchmark(const std::string& name, double scale, const DatasetOptions& options) {
  const GraphShape* shape = find_shape(name);
  if (shape == nullptr) return read_dataset(name, options);
  if (options.needs == Needs::graph) return {generate_graph(scaled(*shape, scale), 0)};
  return generate_dataset(scaled(*shape, scale), 0);
}

std::string benchmark_label(const std::string& name) {
  return find_shape(name) == nullptr ? name : name + "-shaped";
}

Graph in_community_order(Context& context, const Graph& graph) {
  const std::vector<NodeId> order = order_by_community(find_communities(context, graph.incoming()));
  const Csr matrix = take_rows(graph.incoming(), Tensor::of(order));
  const std::vector<NodeId> places = places_in(order, graph.nodes());
  renumber_columns(matrix, [&](NodeId node) { return places[node]; });
  return Graph(matrix);
}

Tensor random_features(Index rows, Index width) {
  Tensor features = Tensor::host(DType::float32, {rows, width});
  auto* values = features.data<float>();
  const RandomKey key = RandomKey(width)[rows];
  parallel_for(features.size(), rows_per_block(1), [&](Index i) { values[i] = key[i].bell(); });
  return features;
}

}  // namespace vicinal::cli
