#include "vicinal/gnn/fit.hpp"

#include "vicinal/gnn/carrying.hpp"
#include "vicinal/gnn/name_order.hpp"
#include "vicinal/graph/encoders.hpp"
#include "vicinal/graph/feature_columns.hpp"

namespace vicinal {
namespace {

/// The nodes that train, or whose edges or graphs do, as a split.
Tensor training_nodes(const Dataset& data) {
  if (data.level == Level::nodes) return data.split;
  std::vector<Part> parts(data.graph.nodes(), Part::none);
  const auto* split = data.split.data<Part>();
  for (std::size_t node = 0; node < data.graph_of.size(); ++node) {
    parts[node] = split[data.graph_of[node]];
  }
  for (const NodeId e : data.level == Level::edges ? training_edges(data) : std::vector<NodeId>()) {
    parts[listed_of(data).sources[e]] = parts[listed_of(data).targets[e]] = Part::train;
  }
  return Tensor::of(parts);
}

/// All of a type, if none of it trains.
Tensor training_rows_of(const Dataset& data, const Tensor& nodes, std::size_t type) {
  const std::vector<NodeId> starts = type_starts(data);
  const Tensor own = nodes.slice(0, starts[type], starts[type + 1] - starts[type]);
  return count_part(own, Part::train) > 0 ? own : Tensor::of(std::vector(own.size(), Part::train));
}

/// Likewise of the rows of the edges' features; or absent for all.
Tensor training_edge_rows(const Dataset& data) {
  if (data.level == Level::edges && data.task != Task::link) return data.split;
  if (!data.listed && data.level == Level::nodes) return {};
  std::vector<Part> parts(edge_features_of(data).rows(), Part::none);
  const auto part_at = [&](Index node) { return part_of(data, data.graph_of[node]); };
  if (data.level == Level::graphs && data.listed) {
    std::ranges::transform(data.listed->sources, parts.begin(), part_at);
  } else if (data.level == Level::graphs) {
    for (Index node = 0; node < data.graph.nodes(); ++node) {
      std::fill_n(parts.begin() + data.graph.offsets()[node], data.graph.in_degree(node),
                  part_at(node));
    }
  } else {
    for (const NodeId e : training_edges(data)) parts[e] = Part::train;
  }
  return Tensor::of(parts);
}

void fit_table(Dataset& table, const Tensor& split) {
  if (!table.features || !table.schema.has_feature_table || table.schema.features.empty() ||
      table.features->is_sparse()) {
    return;
  }
  fit_encoders(*table.features, table.schema.features, split);
}

}  // namespace

void fit_columns(Dataset& data) {
  if (count_part(data.split, Part::train) == 0) return;  // for the trainer to tell
  const Tensor nodes = training_nodes(data);
  fit_table(data, nodes);
  for (std::size_t type = 0; type < data.types.size(); ++type) {
    Dataset& own = data.types[type];
    if (own.features) keep_feature_columns(own, columns_by_name(own.schema.features));
    fit_table(own, training_rows_of(data, nodes, type));
    data.schema.types[type] = own.schema;
  }
  if (!data.edge_features || data.schema.edge_features.empty() || data.edge_features->rows() == 0) {
    return;
  }
  fit_encoders(*data.edge_features, data.schema.edge_features, training_edge_rows(data));
}

void fit_preparation(Dataset& data, Preparation& preparation, const FitOptions& options) {
  const Tensor nodes = training_nodes(data);
  const Scaling of_nodes = options.scales_nodes ? options.scaling : Scaling::never;
  for (std::size_t type = 0; type < data.types.size(); ++type) {
    const Dataset& own = data.types[type];
    Preparation& its = preparation.types.emplace_back();
    if (!own.features) its.embedded = own.nodes;
    if (own.features) {
      its.scale = fit_feature_scale(own, training_rows_of(data, nodes, type), of_nodes);
    }
  }
  if (data.features) {
    preparation.scale = fit_feature_scale(data, nodes, of_nodes);
  } else if (data.level == Level::graphs) {
    preparation.reads_degrees = true;
  } else if (data.types.empty()) {
    preparation.embedded = data.nodes;
  }
  if (data.edge_features) {
    preparation.edge_scale = fit_edge_scale(data, training_edge_rows(data), options.scaling);
  }
  make_features(data, preparation, {});
}

}  // namespace vicinal
