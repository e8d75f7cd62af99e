#include "vicinal/gnn/preparation.hpp"

#include <fmt/format.h>

#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/formats/edge_columns.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/nn/network.hpp"

namespace vicinal {
namespace {

/// Empty where it does not say what the weights are of.
std::string meaning_of_weights(const Schema& schema) {
  return is_usual_weight_name(schema.weight.name) ? "" : lower_case(schema.weight.name);
}

void require_trained_weights(const Dataset& data, const Schema& trained,
                             const ReadOptions& options) {
  if (!trained.weighted || !options.weight_column.empty()) return;
  const bool are_other = !meaning_of_weights(trained).empty() && !data.schema.weight.name.empty() &&
                         meaning_of_weights(trained) != meaning_of_weights(data.schema);
  if ((data.graph.weighted() && !are_other) || data.graph.edges() == 0) return;
  const std::string weights = trained.weight.name.empty()
                                  ? "edge weights"
                                  : "the edge weights " + trained.weight.describe();
  if (data.graph_source.empty()) {
    throw InputError(
        fmt::format("the model reads {}, and the graph has none; give it some", weights));
  }
  fail_in(data.graph_source, fmt::format("the model reads {}, which it lacks; add them, or name "
                                         "them with --weight-column, or add --weight-column none",
                                         weights));
}

}  // namespace

DatasetOptions reading_as_trained(DatasetOptions options, const Preparation& trained) {
  ReadOptions& files = options.files;
  files.trained = trained.schema;
  files.as_format_1 = trained.is_format_1;
  if (trained.direction == Direction::undirected && !files.directed) {
    files.direction = trained.direction;
  }
  if (trained.embedded) {
    options.reads_features = false;
    if (options.needs == Needs::features) options.needs = Needs::graph;
  }
  return options;
}

void conform(Dataset& data, const Preparation& trained, const Architecture& model,
             const ReadOptions& options) {
  const ReadObserver& observer = options.text.observer;
  const Path source = data.graph_source.empty() ? "The graph" : data.graph_source;
  if (const auto& schema = trained.schema) {
    if (nn::traits_of(model).reads_edge_weights) require_trained_weights(data, *schema, options);
    if (schema->symmetric && !data.graph.symmetric() && !options.directed) {
      replace_graph(data, data.graph.in_direction(Direction::undirected));
      observer.note(source,
                    "its edges are mirrored, since the model was trained on an undirected "
                    "graph; --directed takes them as listed");
    }
  }
  require_finite_edge_features(data);
  scale_edge_features(data, trained.edge_scale);
  if (!trained.embedded) return;
  data.features = identity_features(data.nodes, *trained.embedded);
  const Index unknown = data.graph.nodes() - data.features->nonzeros();
  if (unknown == 0) return;
  if (unknown == data.graph.nodes()) {
    fail_in(source, "the model has an embedding for none of its nodes; use the ids of training");
  }
  observer.note(
      source, fmt::format("{} of its nodes are new to the model, and have no embedding", unknown));
}

Features identity_features(const Nodes& nodes, const Nodes& known) {
  std::vector<Index> offsets{0};
  std::vector<NodeId> columns;
  for (Index node = 0; node < nodes.count; ++node) {
    const auto column = nodes.names || known.names ? row_of(known, nodes.id_of(node))
                                                   : row_of(known, nodes.first + node);
    if (column) columns.push_back(*column);
    offsets.push_back(std::ssize(columns));
  }
  return Features(Csr{nodes.count.value_or(0),
                      known.count.value_or(0),
                      Tensor::of(offsets),
                      Tensor::of(columns),
                      {}});
}

}  // namespace vicinal
