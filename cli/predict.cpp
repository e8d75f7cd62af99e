#include "vicinal/gnn/predict.hpp"

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal::cli {
namespace {

Checkpoint read_model(Path path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) path /= "model.safetensors";
  Checkpoint checkpoint = read_checkpoint(path);
  try {
    Context host(Device::cpu());
    const Gcn trial(host, checkpoint.weights);
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
  return checkpoint;
}

void write_prediction(const Path& path, const Prediction& prediction) {
  OutputFile file(path);
  if (extension_of(path) == ".csv") return write_csv(file, prediction);
  write_npy(file, prediction.probabilities);
}

}  // namespace

Report run(const PredictCommand& command, Session& session) {
  session.start_job();
  const Checkpoint checkpoint = read_model(command.checkpoint);
  if (session.speaks()) {
    check_output(command.out, {".csv", ".npy"}, {command.dataset, command.checkpoint});
  }
  const Preparation& trained = checkpoint.preparation;
  DatasetOptions reading = session.reading(Needs::features);
  if (trained.direction == Direction::undirected) reading.direction = trained.direction;
  const Dataset data = read_dataset(command.dataset, reading);

  Prediction prediction{};
  Report devices;
  session.on_shares(data, [&](DatasetShare& share) {
    if (trained.normalize_features || command.normalize_features) normalize_features(share);
    for (const auto& [name, tensor] : checkpoint.weights) {
      share.graph.communicator().require_same("the model", tensor);
    }
    const Gcn model(share.graph.context(), checkpoint.weights);
    const Tuning tuning = session.tuning(
        share.graph, {.reduce = Reduce::gcn, .width = widest_aggregation(model.widths())});
    const Prediction mine = predict(model, share, {.tuning = tuning});
    if (share.graph.communicator().rank() != 0) return;
    prediction = mine;
    devices = report_devices(share.graph.communicator());
  });
  if (!session.speaks()) return {};
  write_prediction(command.out, prediction);

  const Index classes = prediction.probabilities.columns();
  Report report{
      .json = {{"nodes", data.graph.nodes()}, {"classes", classes}},
      .text = line("predicted", fmt::format("{} into {}", counted(data.graph.nodes(), "node"),
                                            counted(classes, "class", "classes")))};
  if (data.split) {
    const Accuracy accuracy = score(prediction, data.labels, data.split);
    report += {to_json(accuracy), line("accuracy", describe(accuracy))};
  }
  report += devices;
  report += report_exchange(session.job().ranks(), prediction.tuning, prediction.rows_moved);
  report += report_features(prediction.feature_form);
  return report += {{{"out", command.out}}, line("saved", command.out)};
}

}  // namespace vicinal::cli
