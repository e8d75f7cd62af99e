#include <filesystem>
#include <system_error>

#include <fmt/format.h>

#include "cli/learning.hpp"
#include "cli/progress.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/gnn/history.hpp"

namespace vicinal::cli {
namespace {

constexpr const char* metrics_file = "metrics.csv";
constexpr const char* curves_file = "curves.svg";

/// A place that will not do is refused before training.
void check_folder(const TrainCommand& command) {
  if (command.out.empty()) return;
  for (const char* name : {model_file, metrics_file, curves_file}) {
    const Path path = Path(command.out) / name;
    std::error_code ignored;
    if (!command.overwrite && std::filesystem::exists(path, ignored)) {
      fail_in(path, "this is already there; choose another --out, or add --overwrite");
    }
    const OutputFile trial(path);
  }
}

void save(const Path& folder, const Checkpoint& checkpoint, const TrainResult& result) {
  OutputFile model(folder / model_file);
  write_checkpoint(model, checkpoint);
  OutputFile metrics(folder / metrics_file);
  write_history_csv(metrics, result);
  OutputFile curves(folder / curves_file);
  write_history_svg(curves, result);
}

TrainOptions options_of(const TrainCommand& command, const Session& session) {
  TrainOptions options = recipe_for(command.model);
  options.epochs = command.epochs;
  options.patience = command.patience;
  options.metric = command.metric;
  options.seed = command.seed;
  options.precision = session.options().precision;
  return options;
}

/// Deals a split if the data set has none.
Report settle_split(Dataset& data, std::uint64_t seed, const Session& session) {
  const bool is_dealt = !data.split;
  if (is_dealt) {
    session.say(fmt::format(
        "The data set has no split, so a stratified one is dealt 60 : 20 : 20 by seed {}.", seed));
    data.split = stratified_split({data.labels, data.task}, seed);
  }
  Report report = report_split(data.split, is_dealt ? fmt::format(", dealt by seed {}", seed) : "");
  report.json["split"] = is_dealt ? "stratified" : "given";
  return report;
}

struct Outcome {
  TrainResult result;
  std::string failure = {};  ///< that cut the run short
};

Outcome run_epochs(Trainer& trainer, Index epochs, bool shows_progress,
                   const std::function<void(const Epoch&)>& on_epoch) try {
  Progress progress(epochs, trainer.metric());
  return {trainer.train([&](const Epoch& epoch) {
    if (shows_progress) progress.show(epoch);
    if (on_epoch) on_epoch(epoch);
  })};
} catch (const Diverged& error) {
  if (error.so_far() == nullptr) {
    throw Error(fmt::format("{} (no epoch was sound, so there is no model to keep)", error.what()));
  }
  return {*error.so_far(), error.what()};
}

Report report_result(const TrainOptions& options, const TrainResult& result, double plan_ms) {
  const Epoch& last = result.history.back();
  Report report{.json = {{"metric", key_of(result.ratings.front().metric)},
                         {"best_epoch", result.best.number},
                         {"epochs", last.number}},
                .text = line("best epoch",
                             fmt::format("{} of {}{}", result.best.number, last.number,
                                         last.number < options.epochs ? ", stopped early" : ""))};
  report += report_ratings(result.ratings);
  report +=
      {.json = {{"train_loss", last.loss},
                {"skipped_steps", result.skipped_steps},
                {"epoch_ms", result.epoch_ms},
                {"evaluate_ms", result.evaluate_ms},
                {"plan_ms", plan_ms}},
       .text = line("last loss", fmt::format("{:.4f}", last.loss)) +
               line("time", fmt::format("{} an epoch and {} to score it, after {} of planning",
                                        duration(result.epoch_ms), duration(result.evaluate_ms),
                                        duration(plan_ms)))};
  if (result.skipped_steps > 0) {
    report.text +=
        line("skipped", counted(result.skipped_steps, "step") +
                            " that overflowed fp16, each tried again at half the loss scale");
  }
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

Trained train(const TrainCommand& command, Session& session, const DatasetSource& source,
              const std::function<void(const Epoch&)>& on_epoch) {
  const TrainOptions asked = options_of(command, session);
  session.start_job();
  Dataset data = source(session.reading(Needs::labels));
  if (session.speaks()) check_folder(command);
  session.say(fmt::format("{}: {}", command.dataset, describe(data)));
  session.warn_of_unread_weights(data.graph, asked.model.kind);
  Checkpoint checkpoint{
      .architecture = architecture_of(asked, features_of(data).columns(), data.classes),
      .preparation = {command.normalize_features, data.direction}};
  Report report = report_model(checkpoint.architecture, data.task, asked.precision);
  report += settle_split(data, asked.seed, session);

  Outcome outcome{};
  const Stopwatch planning;
  keep_transpose(data, session.job());
  session.on_shares(data, [&](DatasetShare& share) {
    Communicator& communicator = share.graph.communicator();
    if (command.normalize_features) normalize_features(share);
    TrainOptions options = asked;
    options.tuning = session.tuning(share.graph, checkpoint.architecture);
    Trainer trainer(share, options);
    const double plan_ms = planning.milliseconds();
    const bool is_first = communicator.rank() == 0;
    const Outcome mine = run_epochs(trainer, options.epochs, is_first && !session.options().quiet,
                                    is_first ? on_epoch : nullptr);
    const Report memory = report_memory(communicator);
    if (!is_first) return;
    outcome = mine;
    checkpoint.readout = trainer.readout();
    report += report_result(options, mine.result, plan_ms);
    report += report_devices(communicator);
    report += report_exchange(communicator.size(), trainer.propagation().tuning,
                              trainer.propagation().rows_moved);
    report += report_features(trainer.feature_form());
    report += memory;
  });
  if (!session.speaks()) return {};

  const bool saves = !command.out.empty();
  const std::string path = (Path(command.out) / model_file).string();
  checkpoint.weights = outcome.result.weights;
  if (saves) save(command.out, checkpoint, outcome.result);
  if (!outcome.failure.empty()) {
    throw Error(outcome.failure +
                (saves ? fmt::format(" (the best model so far, of epoch {}, is in {})",
                                     outcome.result.best.number, path)
                       : ""));
  }
  report += {.json = {{"checkpoint", saves ? Json(path) : Json()}},
             .text = line("saved",
                          saves ? fmt::format("{}, with {} and {}", path, metrics_file, curves_file)
                                : "no; give --out to keep the model")};
  return {report, checkpoint};
}

Report run(const TrainCommand& command, Session& session) {
  const auto read = [&](const DatasetOptions& options) {
    return read_dataset(command.dataset, options);
  };
  return train(command, session, read).report;
}

}  // namespace vicinal::cli
