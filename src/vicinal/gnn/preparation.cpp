#include "vicinal/gnn/preparation.hpp"

#include <cmath>

#include <fmt/format.h>

#include "vicinal/gnn/views.hpp"
#include "vicinal/graph/edge_features.hpp"
#include "vicinal/graph/formats/edge_columns.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/parts.hpp"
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

Features embedding_features(const Dataset& data, const Nodes& known, const Path& source,
                            const ReadObserver& observer) {
  Features features = identity_features(data.nodes, known);
  const Index unknown = data.graph.nodes() - features.nonzeros();
  if (unknown == 0) return features;
  const std::string nodes =
      data.schema.name.empty() ? "nodes" : "nodes of type " + quote(data.schema.name);
  if (unknown == data.graph.nodes() && data.schema.name.empty()) {
    fail_in(source, "the model has an embedding for none of its nodes; use the ids of training");
  }
  observer.note(source, fmt::format("{} of its {} are new to the model, and have no embedding",
                                    unknown, nodes));
  return features;
}

Features degree_features(const Graph& graph) {
  const Tensor rows = Tensor::host(DType::float32, {graph.nodes(), 2});
  auto* next = rows.data<float>();
  for (Index node = 0; node < graph.nodes(); ++node) {
    *next++ = 1;
    *next++ = std::log1p(static_cast<float>(graph.in_degree(node)));
  }
  return Features(rows);
}

Csr on_diagonal(const std::vector<Csr>& blocks) {
  std::vector<Index> offsets{0};
  std::vector<NodeId> indices;
  std::vector<float> values;
  Index columns = 0;
  for (const Csr& block : blocks) {
    const CsrView own = view_of(block);
    for (Index row = 0; row < block.rows; ++row) {
      offsets.push_back(offsets.back() + own.length(row));
    }
    for (Index e = 0; e < block.entries(); ++e) {
      indices.push_back(static_cast<NodeId>(columns + own.indices[e]));
      values.push_back(own.value(e));
    }
    columns += block.columns;
  }
  return {std::ssize(offsets) - 1, columns, Tensor::of(offsets), Tensor::of(indices),
          Tensor::of(values)};
}

Path source_of(const Dataset& data) {
  return data.graph_source.empty() ? "The graph" : data.graph_source;
}

}  // namespace

DatasetOptions reading_as_trained(DatasetOptions options, const Preparation& trained) {
  ReadOptions& files = options.files;
  files.trained = trained.schema;
  files.as_format_1 = trained.is_format_1;
  if (trained.direction == Direction::undirected && !files.directed) {
    files.direction = trained.direction;
  }
  if (trained.embedded || trained.reads_degrees) {
    options.reads_features = false;
    if (options.needs == Needs::features) options.needs = Needs::graph;
  }
  return options;
}

void conform(Dataset& data, const Preparation& trained, const Architecture& model,
             const ReadOptions& options) {
  const ReadObserver& observer = options.text.observer;
  if (const auto& schema = trained.schema) {
    if (nn::traits_of(model).reads_edge_weights) require_trained_weights(data, *schema, options);
    if (schema->symmetric && schema->relations.empty() && !data.graph.symmetric() &&
        !options.directed) {
      replace_graph(data, data.graph.in_direction(Direction::undirected));
      observer.note(source_of(data),
                    "its edges are mirrored, since the model was trained on an undirected "
                    "graph; --directed takes them as listed");
    }
  }
  if (relation_targets(data, trained.adds_reverses) != model.relation_targets ||
      data.types.size() != trained.types.size()) {
    fail_in(
        source_of(data),
        "its types of node and of edge are not the model's; lay it out and read it as in training");
  }
  make_features(data, trained, observer);
}

void make_features(Dataset& data, const Preparation& preparation, const ReadObserver& observer) {
  scale_edge_features(data, preparation.edge_scale);
  if (preparation.reads_degrees) data.features = degree_features(data.graph);
  if (preparation.embedded) {
    data.features = embedding_features(data, *preparation.embedded, source_of(data), observer);
  }
  const Holders& holders = data.graph.holders();
  std::vector<Csr> blocks;
  for (const Preparation& own : preparation.types) {
    const Dataset& type = data.types.at(blocks.size());
    const Features features =
        own.embedded ? embedding_features(type, *own.embedded, source_of(data), observer)
                     : features_of(type);
    const Csr block = scaled(features, own.scale).held_sparse();
    blocks.push_back(features.holders().are_several() ? block : held_range(holders, block));
  }
  if (!blocks.empty()) data.features = Features(on_diagonal(blocks), holders);
}

}  // namespace vicinal
