#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/gnn/balance.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

void write_outputs(const PredictCommand& command, const Checkpoint& model, const Nodes& nodes,
                   const Tensor& outputs) {
  if (extension_of(command.out) == ".npy") return write_rows(command.out, outputs, nodes);
  OutputFile file(command.out);
  const Task task = model.readout.task;
  if (command.embeddings) {
    return write_values(file, nodes, outputs, numbered("embedding", outputs.columns()));
  }
  if (task == Task::classes) return write_classes_csv(file, nodes, outputs, model.class_names);
  if (task == Task::multilabel) return write_labels_csv(file, nodes, outputs);
  write_values(file, nodes, outputs, numbered("value", outputs.columns()));
}

/// Another graph may lack some of the classes, and so number the rest differently.
void number_classes_as(const std::vector<std::string>& names, Dataset& data) {
  if (data.class_names.empty() || data.class_names == names) return;
  std::vector<std::int32_t> numbers;
  for (const std::string& name : data.class_names) {
    const auto found = std::ranges::lower_bound(names, name);
    if (found == names.end() || *found != name) {
      throw InputError(fmt::format("it has no class {}", quote(name)));
    }
    numbers.push_back(static_cast<std::int32_t>(found - names.begin()));
  }
  for (std::int32_t& label : data.labels.span<std::int32_t>()) {
    if (label != unlabelled) label = numbers[label];
  }
  data.classes = std::ssize(names);
}

/// A converted data set may hold the same columns of labels in another order.
void order_labels_as(const std::vector<std::string>& names, Dataset& data) {
  const std::vector<std::string>& own = data.schema.labels;
  if (data.task == Task::classes || std::ssize(own) != data.classes ||
      !std::ranges::is_permutation(names, own)) {
    return;
  }
  std::vector<NodeId> order(names.size());
  std::ranges::transform(names, order.begin(), [&](const std::string& name) {
    return static_cast<NodeId>(std::ranges::find(own, name) - own.begin());
  });
  data.labels = Features(data.labels).take_columns(order).dense();
}

Report report_outputs(const PredictCommand& command, Task task, const Tensor& outputs) {
  const Index columns = outputs.columns();
  const std::string what = command.embeddings ? fmt::format("embeddings of width {}", columns)
                                              : count_outputs(columns, task);
  return {
      .json = {{"nodes", outputs.rows()}, {command.embeddings ? "width" : "classes", columns}},
      .text = line("predicted", fmt::format("{} for {}", what, counted(outputs.rows(), "node")))};
}

/// Labels that cannot judge the logits are no reason to withhold those.
Report report_quality(Dataset data, const Checkpoint& model, const Tensor& logits,
                      const Session& session) {
  Readout readout = model.readout;
  const Task task = readout.task;
  try {
    if (!data.why_no_labels.empty()) throw InputError(data.why_no_labels);
    if (!data.labels || !data.split) return {};
    number_classes_as(model.class_names, data);
    if (const auto& schema = model.preparation.schema) order_labels_as(schema->labels, data);
  } catch (const InputError& error) {
    session.say(fmt::format("Nothing is scored, since the labels do not suit the model ({}).",
                            error.what()));
    return {};
  }
  if (task == Task::classes ? data.classes > logits.columns() : data.classes != logits.columns()) {
    session.say(fmt::format("Nothing is scored, since the data set has {} and the model {}.",
                            count_outputs(data.classes, task),
                            count_outputs(logits.columns(), task)));
    return {};
  }
  if (task == Task::classes && !model.preparation.schema) {
    readout.positive_class = usual_positive_class(
        count_training_classes(task, logits.columns(), data.labels, data.split),
        !model.class_names.empty());
  }
  std::vector<Rating> ratings;
  for (const Metric metric : fitting_metrics(readout, usual_metric(task))) {
    ratings.push_back({metric, rate(metric, {readout, logits, data.labels, data.split})});
  }
  return report_ratings(ratings, readout, model.class_names);
}

}  // namespace

Report run(const PredictCommand& command, Session& session) {
  session.start_job();
  const Checkpoint checkpoint = read_model(command.checkpoint);
  if (session.speaks()) {
    Outputs(command.dataset, session.options().files, command.overwrite)
        .check_table(command.out, {".csv", ".npy"});
  }
  const auto read = [&](const DatasetOptions& options) {
    return read_dataset(command.dataset, options);
  };
  const auto [data, prediction, devices] = runs::predict(command, session, checkpoint, read);
  if (!session.speaks()) return {};

  const Task task = checkpoint.readout.task;

  Report report = report_model(checkpoint.architecture, task, session.options().precision);
  report += report_edges(data);
  report += report_outputs(command, task, prediction.outputs);
  if (!command.embeddings) {
    report += report_quality(data, checkpoint, prediction.outputs, session);
    checkpoint.readout.apply(prediction.outputs);
  }
  write_outputs(command, checkpoint, data.nodes, prediction.outputs);
  report += devices;
  report +=
      report_exchange(session.job().ranks(), prediction.facts.tuning, prediction.facts.rows_moved);
  report += report_features(prediction.facts.feature_form);
  return report += {{{"out", command.out}}, line("saved", command.out)};
}

}  // namespace vicinal::cli
