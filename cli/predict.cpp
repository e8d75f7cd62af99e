#include <fmt/format.h>

#include "cli/learning.hpp"
#include "cli/outputs.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal::cli {
namespace {

void write_outputs(const PredictCommand& command, Task task, const Tensor& outputs) {
  OutputFile file(command.out);
  if (extension_of(command.out) == ".npy") return write_npy(file, outputs);
  if (command.embeddings) return write_values_csv(file, outputs, "embedding");
  if (task == Task::classes) return write_classes_csv(file, outputs);
  if (task == Task::multilabel) return write_labels_csv(file, outputs);
  write_values_csv(file, outputs, "value");
}

Report report_outputs(const PredictCommand& command, Task task, const Tensor& outputs) {
  const Index columns = outputs.columns();
  const std::string what = command.embeddings ? fmt::format("embeddings of width {}", columns)
                                              : count_outputs(columns, task);
  return {
      .json = {{"nodes", outputs.rows()}, {command.embeddings ? "width" : "classes", columns}},
      .text = line("predicted", fmt::format("{} for {}", what, counted(outputs.rows(), "node")))};
}

/// Labels that cannot judge the scores are no reason to withhold those.
Report report_quality(Dataset data, const Path& folder, const Readout& readout,
                      const Tensor& scores, const Session& session) {
  const Task task = readout.task;
  try {
    read_labels_into(data, folder, task);
  } catch (const InputError& error) {
    session.say(fmt::format("Nothing is scored, since the labels do not suit the model ({}).",
                            error.what()));
    return {};
  }
  if (!data.split) return {};
  if (task == Task::classes ? data.classes > scores.columns() : data.classes != scores.columns()) {
    session.say(fmt::format("Nothing is scored, since the data set has {} and the model {}.",
                            count_outputs(data.classes, task),
                            count_outputs(scores.columns(), task)));
    return {};
  }
  std::vector<Rating> ratings;
  for (const Metric metric : fitting_metrics(task, scores.columns(), usual_metric(task))) {
    ratings.push_back({metric, rate(metric, {readout, scores, data.labels, data.split})});
  }
  return report_ratings(ratings);
}

}  // namespace

Checkpoint read_model(const Path& path) {
  std::error_code ignored;
  return read_checkpoint(std::filesystem::is_directory(path, ignored) ? path / model_file : path);
}

Predicted predict(const PredictCommand& command, const Session& session,
                  const Checkpoint& checkpoint, const DatasetSource& source) {
  const Preparation& trained = checkpoint.preparation;

  DatasetOptions reading = session.reading(Needs::features);
  if (trained.direction == Direction::undirected) reading.direction = trained.direction;
  reading.reads_labels = false;
  const Dataset data = source(reading);
  session.warn_of_unread_weights(data.graph, checkpoint.architecture.kind);

  Prediction prediction{};
  Report devices;
  session.on_shares(data, [&](DatasetShare& share) {
    if (trained.normalize_features || command.normalize_features) normalize_features(share);
    for (const auto& [name, tensor] : checkpoint.weights) {
      share.graph.communicator().require_same("the model", tensor);
    }
    const Model model(share.graph.context(), checkpoint.architecture, checkpoint.weights);
    const Prediction mine =
        predict(model, share,
                {.embeddings = command.embeddings,
                 .precision = session.options().precision,
                 .tuning = session.tuning(share.graph, checkpoint.architecture)});
    if (share.graph.communicator().rank() != 0) return;
    prediction = mine;
    devices = report_devices(share.graph.communicator());
  });
  return {data, prediction, devices};
}

Report run(const PredictCommand& command, Session& session) {
  session.start_job();
  const Checkpoint checkpoint = read_model(command.checkpoint);
  if (session.speaks()) {
    check_output(command.out, {".csv", ".npy"}, {command.dataset, command.checkpoint});
  }
  const auto read = [&](const DatasetOptions& options) {
    return read_dataset(command.dataset, options);
  };
  const auto [data, prediction, devices] = predict(command, session, checkpoint, read);
  if (!session.speaks()) return {};

  const Task task = checkpoint.readout.task;

  Report report = report_model(checkpoint.architecture, task, session.options().precision);
  report += report_outputs(command, task, prediction.outputs);
  if (!command.embeddings) {
    report +=
        report_quality(data, command.dataset, checkpoint.readout, prediction.outputs, session);
    checkpoint.readout.apply(prediction.outputs);
  }
  write_outputs(command, task, prediction.outputs);
  report += devices;
  report += report_exchange(session.job().ranks(), prediction.tuning, prediction.rows_moved);
  report += report_features(prediction.feature_form);
  return report += {{{"out", command.out}}, line("saved", command.out)};
}

}  // namespace vicinal::cli
