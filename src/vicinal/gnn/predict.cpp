#include "vicinal/gnn/predict.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/gnn/metrics.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"

namespace vicinal {
namespace {

/// With this rank's logits or embeddings as the outputs.
Prediction run_model(const Model& model, const DatasetShard& data, const PredictOptions& options) {
  Tuning once = options.tuning;
  once.order = VisitOrder::as_given;
  BoundNetwork bound(model, data, {options.precision, once, options.stream_features});
  const auto [logits, embeddings] = bound.network().forward();
  const Executable program =
      bound.compile({options.embeddings ? embeddings : logits}, {.captures = false});
  program.run();
  return {data.graph.context().download(program.result(0)), bound.facts()};
}

}  // namespace

Prediction predict(const Model& model, const DatasetShard& data, const PredictOptions& options) {
  const Architecture& architecture = model.architecture();
  if (features_of(data).columns() != architecture.widths.front()) {
    throw InputError(
        fmt::format("the model reads {} features for each node, but the data set has "
                    "{}; use the features that it was trained on",
                    architecture.widths.front(), features_of(data).columns()));
  }
  const Index edge_features = data.edge_features ? data.edge_features.columns() : 0;
  if (architecture.edge_features > 0 && edge_features != architecture.edge_features) {
    throw InputError(
        fmt::format("the model reads {} features for each edge, but the data set has {}; use the "
                    "edge features that it was trained on",
                    architecture.edge_features, edge_features));
  }
  if (options.embeddings && architecture.layers() == 1) {
    throw InputError(
        "--embeddings are what the last layer reads, but this model has one layer; train with "
        "--layers 2");
  }
  Prediction prediction = run_model(model, data, options);
  if (find_not_finite(prediction.outputs)) {
    throw InputError(
        fmt::format("the logits overflow; scale the features as they were for training{}",
                    options.precision == Precision::fp16 ? ", or use a wider --precision" : ""));
  }

  prediction.outputs = data.graph.collect(prediction.outputs);
  return prediction;
}

void write_classes_csv(OutputFile& file, const Nodes& nodes, const Tensor& probabilities,
                       const std::vector<std::string>& class_names) {
  const ConstMatrix rows = probabilities.matrix();
  std::vector<std::string> columns{"label", "probability"};
  for (Index c = 0; c < rows.columns; ++c) {
    columns.push_back("probability_" + (class_names.empty() ? std::to_string(c) : class_names[c]));
  }
  // In full, so that the nodes can be ranked where they are all but certain.
  write_node_table(file, nodes, rows.rows, columns, [&](Index node, std::string& text) {
    const std::span row(rows.row(node), rows.columns);
    const Index label = likeliest(row.data(), rows.columns);
    text += fmt::format("{},{:.6f},{}", class_field(class_names, label), row[label],
                        fmt::join(row, ","));
  });
}

void write_labels_csv(OutputFile& file, const Nodes& nodes, const Tensor& probabilities) {
  const ConstMatrix rows = probabilities.matrix();
  std::vector<std::string> columns = numbered("probability", rows.columns);
  columns.insert(columns.begin(), "labels");
  write_node_table(file, nodes, rows.rows, columns, [&](Index node, std::string& text) {
    const std::span row(rows.row(node), rows.columns);
    std::vector<std::size_t> labels;
    for (std::size_t label = 0; label < row.size(); ++label) {
      if (row[label] > 0.5F) labels.push_back(label);
    }
    text += fmt::format("{},{}", fmt::join(labels, " "), fmt::join(row, ","));
  });
}

}  // namespace vicinal
