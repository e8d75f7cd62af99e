#include "vicinal/gnn/predict.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal {
namespace {

/// With this rank's scores in place of the probabilities, and no labels yet.
Prediction compute_scores(const Gcn& model, const DatasetShare& data,
                          const PredictOptions& options) {
  const DeviceFeatures features(data, {.widths = model.widths()}, options.stream_features);
  AggregateOptions once{.reduce = Reduce::gcn,
                        .backward = false,
                        .tuning = options.tuning,
                        .width = widest_aggregation(model.widths())};
  once.tuning.order = VisitOrder::as_given;
  const auto plan = std::make_shared<AggregatePlan>(data.graph, once);
  OpGraph ops(data.graph.context());
  const Program program(ops, {model.forward(plan, features.input_to(ops)).scores});
  program.run();
  return {.probabilities = data.graph.context().download(program.result(0)),
          .feature_form = features.form(),
          .tuning = plan->tuning(once.width),
          .rows_moved = data.graph.communicator().sum(plan->rows_moved())};
}

/// Turns scores into probabilities, and gives the place of the first highest.
Index softmax(std::span<float> row) {
  const Index likeliest = std::ranges::max_element(row) - row.begin();
  const float top = row[likeliest];
  double total = 0;
  for (float& value : row) {
    value = std::exp(value - top);
    total += value;
  }
  for (float& value : row) value = static_cast<float>(value / total);
  return likeliest;
}

}  // namespace

Prediction predict(const Gcn& model, const DatasetShare& data, const PredictOptions& options) {
  const Features& features = features_of(data);
  if (features.columns() != model.width(0)) {
    throw InputError(
        fmt::format("the model reads {} features for each node, but the data set has "
                    "{}; use the features that it was trained on",
                    model.width(0), features.columns()));
  }
  Prediction prediction = compute_scores(model, data, options);
  prediction.labels = Tensor::host(DType::int32, {data.graph.nodes()});
  const Matrix scores = prediction.probabilities.matrix();
  auto* labels = prediction.labels.data<std::int32_t>();
  std::atomic<bool> overflowed = false;
  parallel_for(scores.rows, rows_per_block(scores.columns), [&](Index node) {
    float* row = scores.row(node);
    labels[node] = static_cast<std::int32_t>(softmax({row, row + scores.columns}));
    if (std::isnan(row[labels[node]])) overflowed = true;
  });
  if (overflowed) {
    throw InputError("the scores overflow; scale the features as they were for training");
  }
  prediction.probabilities = data.graph.collect(prediction.probabilities);
  prediction.labels = data.graph.collect(prediction.labels);
  return prediction;
}

Accuracy score(const Prediction& prediction, const Tensor& labels, const Tensor& split) {
  const auto predicted = prediction.labels.span<const std::int32_t>();
  if (labels.size() != std::ssize(predicted) || split.size() != labels.size()) {
    throw InputError("scoring needs a label and a part of the split for each node");
  }
  const auto truth = labels.span<const std::int32_t>();
  std::array<Index, part_count> correct{};
  std::array<Index, part_count> nodes{};
  for (Index node = 0; const Part part : split.span<const Part>()) {
    if (part != Part::none) {
      ++nodes.at(static_cast<std::size_t>(part));
      correct.at(static_cast<std::size_t>(part)) += predicted[node] == truth[node] ? 1 : 0;
    }
    ++node;
  }
  return Accuracy::of(correct, nodes);
}

void write_csv(OutputFile& file, const Prediction& prediction) {
  const ConstMatrix probabilities = prediction.probabilities.matrix();
  file.write("node,label,probability\n");
  for (Index node = 0; const std::int32_t label : prediction.labels.span<const std::int32_t>()) {
    file.write(fmt::format("{},{},{:.6f}\n", node, label, probabilities.row(node)[label]));
    ++node;
  }
  file.commit();
}

}  // namespace vicinal
