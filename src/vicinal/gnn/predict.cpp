#include "vicinal/gnn/predict.hpp"

#include <iterator>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/gnn/metrics.hpp"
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

std::string numbered(std::string_view name, Index count) {
  std::string names;
  for (Index i = 0; i < count; ++i) fmt::format_to(std::back_inserter(names), ",{}_{}", name, i);
  return names;
}

/// `cells(row)` gives what follows the node's id.
void write_rows(OutputFile& file, const Tensor& outputs, const std::string& header,
                const auto& cells) {
  const ConstMatrix rows = outputs.matrix();
  file.write("node" + header + "\n");
  for (Index node = 0; node < rows.rows; ++node) {
    file.write(fmt::format("{},{}\n", node, cells(std::span(rows.row(node), rows.columns))));
  }
  file.commit();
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

void write_classes_csv(OutputFile& file, const Tensor& probabilities) {
  write_rows(file, probabilities, ",label,probability", [](std::span<const float> row) {
    const Index label = likeliest(row.data(), std::ssize(row));
    return fmt::format("{},{:.6f}", label, row[label]);
  });
}

void write_labels_csv(OutputFile& file, const Tensor& probabilities) {
  const std::string header = ",labels" + numbered("probability", probabilities.columns());
  write_rows(file, probabilities, header, [](std::span<const float> row) {
    std::vector<std::size_t> labels;
    for (std::size_t label = 0; label < row.size(); ++label) {
      if (row[label] > 0.5F) labels.push_back(label);
    }
    return fmt::format("{},{:.6f}", fmt::join(labels, " "), fmt::join(row, ","));
  });
}

void write_values_csv(OutputFile& file, const Tensor& values, std::string_view name) {
  write_rows(file, values, numbered(name, values.columns()),
             [](std::span<const float> row) { return fmt::format("{}", fmt::join(row, ",")); });
}

}  // namespace vicinal
