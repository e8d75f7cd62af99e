#include "vicinal/gnn/predict.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/gnn/metrics.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal {
namespace {

/// With this rank's scores or embeddings as the outputs.
Prediction run_model(const Model& model, const DatasetShare& data, const PredictOptions& options) {
  const DeviceFeatures features(
      data, {.model = model.architecture(), .dtype = storage_of(options.precision)},
      options.stream_features);
  Tuning once = options.tuning;
  once.order = VisitOrder::as_given;
  const Propagation propagation(data.graph, model.architecture(), once, false);
  OpGraph ops(data.graph.context(), options.precision);
  const Model::Outputs outputs = model.forward(propagation, features.input_to(ops));
  const Program program(ops, {options.embeddings ? outputs.embeddings : outputs.scores});
  program.run();
  return {data.graph.context().download(program.result(0)), features.form(), propagation.tuning,
          propagation.rows_moved};
}

}  // namespace

Prediction predict(const Model& model, const DatasetShare& data, const PredictOptions& options) {
  const Architecture& architecture = model.architecture();
  if (features_of(data).columns() != architecture.widths.front()) {
    throw InputError(
        fmt::format("the model reads {} features for each node, but the data set has "
                    "{}; use the features that it was trained on",
                    architecture.widths.front(), features_of(data).columns()));
  }
  if (options.embeddings && architecture.layers() == 1) {
    throw InputError(
        "--embeddings are what the last layer reads, but this model has one layer; train with "
        "--layers 2");
  }
  Prediction prediction = run_model(model, data, options);
  if (find_not_finite(prediction.outputs)) {
    throw InputError(
        fmt::format("the scores overflow; scale the features as they were for training{}",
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
