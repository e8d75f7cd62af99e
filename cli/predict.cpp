#include "vicinal/gnn/predict.hpp"

#include <fmt/core.h>

#include "cli/outputs.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal::cli {
namespace {

Gcn load_model(Context& context, const Checkpoint& checkpoint, const Path& path) {
  try {
    return {context, checkpoint.weights};
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
}

}  // namespace

Report run(const PredictCommand& command, const SharedOptions& shared) {
  Context context(choose_device(shared.device));
  const Checkpoint checkpoint = read_checkpoint(command.checkpoint);
  const Gcn model = load_model(context, checkpoint, command.checkpoint);
  check_output(command.out, {".csv", ".npy"}, {command.dataset, command.checkpoint});

  const Preparation& trained = checkpoint.preparation;
  const Dataset data = read_dataset(
      command.dataset, {.direction = shared.undirected ? Direction::undirected : trained.direction,
                        .needs = Needs::features});
  Features features = features_of(data);
  if (trained.normalize_features || command.normalize_features) features = features.normalized();
  const Prediction prediction = predict(context, model, data.graph, features);

  OutputFile file(command.out);
  if (extension_of(command.out) == ".csv") {
    write_csv(file, prediction);
  } else {
    write_npy(file, prediction.probabilities);
  }

  const Index classes = prediction.probabilities.columns();
  Report report{
      .json = {{"nodes", data.graph.nodes()}, {"classes", classes}, {"out", command.out}},
      .text = line("predicted", fmt::format("{} into {}", counted(data.graph.nodes(), "node"),
                                            counted(classes, "class", "classes"))) +
              line("device", describe(context))};
  if (data.split) {
    const Accuracy accuracy = score(prediction, data.labels, data.split);
    report.json.update(to_json(accuracy));
    report.text += line("accuracy", describe(accuracy));
  }
  report.json.update(to_json(context));
  report.text += line("saved", command.out);
  return report;
}

}  // namespace vicinal::cli
