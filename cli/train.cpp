#include <filesystem>
#include <system_error>

#include <fmt/core.h>

#include "cli/progress.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/checkpoint.hpp"

namespace vicinal::cli {
namespace {

/// Where the model will go; empty for nowhere. A place that will not do is refused before training.
Path checkpoint_path(const TrainCommand& command) {
  if (command.out.empty()) return {};
  Path path = Path(command.out) / "model.safetensors";
  std::error_code ignored;
  if (!command.overwrite && std::filesystem::exists(path, ignored)) {
    fail_in(path, "a model is already there; choose another --out, or add --overwrite");
  }
  const OutputFile trial(path);
  return path;
}

Dataset prepare(const TrainCommand& command, Direction direction) {
  Dataset data = read_dataset(command.dataset, {.direction = direction, .needs = Needs::labels});
  if (command.normalize_features) data.features = features_of(data).normalized();
  if (!data.split) {
    fmt::print(stderr,
               "The data set has no split, so each class is dealt 60 : 20 : 20 by seed {}.\n",
               command.options.seed);
    data.split = stratified_split(data.labels, command.options.seed);
  }
  return data;
}

TrainResult train_with_progress(Trainer& trainer, Index epochs) {
  Progress progress(epochs);
  return trainer.train([&](const Epoch& epoch) { progress.show(epoch); });
}

}  // namespace

Report run(const TrainCommand& command, const SharedOptions& shared) {
  const TrainOptions& options = command.options;
  validate(options);
  Context context(choose_device(shared.device));
  const Dataset data = prepare(command, shared.direction());
  const Path path = checkpoint_path(command);
  fmt::print(stderr, "{}: {}\n", command.dataset, describe(data));

  const Stopwatch planning;
  Trainer trainer(context, data, options);
  const double plan_ms = planning.milliseconds();
  const TrainResult result = train_with_progress(trainer, options.epochs);
  if (!path.empty()) {
    OutputFile file(path);
    write_checkpoint(file, {result.weights, {command.normalize_features, shared.direction()}});
  }

  const Index peak_bytes = context.memory().peak_bytes;
  Report report{.json = to_json(result.best.accuracy)};
  report.json.update(Json{{"train_loss", result.last.loss},
                          {"best_epoch", result.best.number},
                          {"epochs", options.epochs},
                          {"epoch_ms", result.epoch_ms},
                          {"evaluate_ms", result.evaluate_ms},
                          {"plan_ms", plan_ms},
                          {"peak_bytes", peak_bytes},
                          {"checkpoint", path.empty() ? Json() : Json(path.string())}});
  report.json.update(to_json(context));
  report.text =
      line("model", fmt::format("GCN of {}, hidden width {}", counted(options.layers, "layer"),
                                options.hidden)) +
      line("device", describe(context)) +
      line("best epoch", fmt::format("{} of {}", result.best.number, options.epochs)) +
      line("accuracy", describe(result.best.accuracy)) +
      line("last loss", fmt::format("{:.4f}", result.last.loss)) +
      line("time", fmt::format("{} an epoch and {} to score it, after {} of planning",
                               duration(result.epoch_ms), duration(result.evaluate_ms),
                               duration(plan_ms))) +
      line("memory", format_bytes(peak_bytes) + (context.on_gpu() ? "" : " beside the data set")) +
      line("saved", path.empty() ? "no; give --out to keep the model" : path.string());
  return report;
}

}  // namespace vicinal::cli
