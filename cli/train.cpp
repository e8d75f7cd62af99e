#include <filesystem>
#include <system_error>

#include <fmt/core.h>

#include "cli/commands.hpp"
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

Dataset prepare(const TrainCommand& command, const Session& session) {
  Dataset data = read_dataset(command.dataset, session.reading(Needs::labels));
  if (!data.split) {
    session.say(
        fmt::format("The data set has no split, so each class is dealt 60 : 20 : 20 by seed {}.",
                    command.options.seed));
    data.split = stratified_split(data.labels, command.options.seed);
  }
  return data;
}

TrainResult train_with_progress(Trainer& trainer, Index epochs) {
  Progress progress(epochs);
  return trainer.train([&](const Epoch& epoch) { progress.show(epoch); });
}

Report report_result(const TrainOptions& options, const TrainResult& result, double plan_ms) {
  Report report{.json = to_json(result.best.accuracy)};
  report +=
      {.json = {{"train_loss", result.last.loss},
                {"best_epoch", result.best.number},
                {"epochs", options.epochs},
                {"epoch_ms", result.epoch_ms},
                {"evaluate_ms", result.evaluate_ms},
                {"plan_ms", plan_ms}},
       .text = line("model", fmt::format("GCN of {}, hidden width {}",
                                         counted(options.layers, "layer"), options.hidden)) +
               line("best epoch", fmt::format("{} of {}", result.best.number, options.epochs)) +
               line("accuracy", describe(result.best.accuracy)) +
               line("last loss", fmt::format("{:.4f}", result.last.loss)) +
               line("time", fmt::format("{} an epoch and {} to score it, after {} of planning",
                                        duration(result.epoch_ms), duration(result.evaluate_ms),
                                        duration(plan_ms)))};
  return report;
}

Report report_memory(Communicator& communicator) {
  const Context& context = communicator.context();
  const Index peak_bytes = communicator.max(context.memory().peak_bytes);
  return {
      .json = {{"peak_bytes", peak_bytes}},
      .text = line("memory", format_bytes(peak_bytes) + (communicator.size() > 1 ? " a rank" : "") +
                                 (context.on_gpu() ? "" : ", beside the data set"))};
}

}  // namespace

Report run(const TrainCommand& command, Session& session) {
  validate(command.options);
  session.start_job();
  Dataset data = prepare(command, session);
  const Path path = session.speaks() ? checkpoint_path(command) : Path();
  session.say(fmt::format("{}: {}", command.dataset, describe(data)));

  Report report;
  Weights weights;
  const Stopwatch planning;
  keep_transpose(data, session.job());
  session.on_shares(data, [&](DatasetShare& share) {
    Communicator& communicator = share.graph.communicator();
    if (command.normalize_features) normalize_features(share);
    TrainOptions options = command.options;
    const Index width =
        widest_aggregation(widths_of(options, features_of(share).columns(), share.classes));
    options.tuning = session.tuning(share.graph, {.reduce = Reduce::gcn, .width = width});
    Trainer trainer(share, options);
    const double plan_ms = planning.milliseconds();
    const bool is_first = communicator.rank() == 0;
    const TrainResult result =
        is_first ? train_with_progress(trainer, options.epochs) : trainer.train();

    Report mine = report_result(options, result, plan_ms);
    mine += report_devices(communicator);
    mine += report_exchange(communicator.size(), trainer.plan().tuning(width),
                            communicator.sum(trainer.plan().rows_moved()));
    mine += report_features(trainer.feature_form());
    mine += report_memory(communicator);
    if (!is_first) return;
    report = mine;
    weights = result.weights;
  });

  if (!path.empty()) {
    OutputFile file(path);
    write_checkpoint(file, {weights, {command.normalize_features, data.direction}});
  }
  return report +=
         {.json = {{"checkpoint", path.empty() ? Json() : Json(path.string())}},
          .text = line("saved", path.empty() ? "no; give --out to keep the model" : path.string())};
}

}  // namespace vicinal::cli
