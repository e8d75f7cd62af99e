#include <fmt/format.h>

#include "cli/epochs.hpp"
#include "cli/learning.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/history.hpp"

namespace vicinal::cli {
namespace {

TrainOptions options_of(const TrainCommand& command, const Session& session) {
  TrainOptions options = recipe_for(command.model);
  options.epochs = command.epochs.value_or(options.epochs);
  options.patience = command.patience.value_or(0);
  options.metric = command.metric;
  options.seed = command.seed;
  options.precision = session.options().precision;
  return options;
}

void take_length_from(const SavedRun& saved, const TrainCommand& command, TrainOptions& options) {
  options.epochs = command.epochs.value_or(saved.epochs);
  options.patience = command.patience.value_or(saved.patience);
  if (options.epochs >= std::ssize(saved.state.history)) return;
  throw InputError(fmt::format("--epochs is {}, but the run has done {}; give at least as many",
                               options.epochs, saved.state.history.size()));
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

/// Saves what there is, and throws whatever cut the run short.
Report finish(const Outcome& outcome, const Checkpoint& model, RunFolder* folder) {
  if (folder != nullptr) folder->write_last(outcome.run, model, outcome.result);
  if (outcome.thrown) std::rethrow_exception(outcome.thrown);
  if (folder == nullptr) {
    if (!outcome.failure.empty()) throw Error(outcome.failure);
    return {{{"checkpoint", nullptr}}, line("saved", "no; give --out to keep the model")};
  }
  const std::string path = folder->model_path().string();
  if (!outcome.failure.empty()) {
    throw Error(fmt::format("{} (the best model so far, of epoch {}, is in {})", outcome.failure,
                            outcome.result.best.number, path));
  }
  return {{{"checkpoint", path}},
          line("saved", fmt::format("{}, with {}", path, folder->other_files()))};
}

}  // namespace

Trained train(const TrainCommand& command, Session& session, const DatasetSource& source,
              const std::function<void(const Epoch&)>& on_epoch) {
  TrainOptions asked = options_of(command, session);
  session.start_job();
  if (session.speaks()) RunFolder::check(command);
  Dataset data = source(session.reading(Needs::labels));
  const auto folder = command.out.empty() ? nullptr : std::make_unique<RunFolder>(command, session);
  if (const auto* saved = folder ? folder->saved() : nullptr) {
    take_length_from(*saved, command, asked);
  }
  const std::string name = command.dataset.empty() ? data.graph_source.string() : command.dataset;
  session.say(fmt::format("{}: {}", name, describe(data)));
  session.warn_of_unread_weights(data.graph, asked.model.kind);
  Checkpoint checkpoint{
      .architecture = architecture_of(asked, features_of(data).columns(), data.classes),
      .preparation = {command.normalize_features, data.direction},
      .class_names = data.class_names};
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
    if (is_first) checkpoint.readout = trainer.readout();
    SavedRun run{.epochs = options.epochs, .patience = options.patience};
    if (folder) run.settings = settings_of(options, checkpoint.preparation, data, share.graph);
    const Outcome mine = run_epochs(trainer, {session, folder.get(), run, checkpoint, on_epoch});
    const Report memory = report_memory(communicator);
    if (!is_first) return;
    outcome = mine;
    report += report_result(options, mine.result, plan_ms);
    report += report_devices(communicator);
    report += report_exchange(communicator.size(), trainer.propagation().tuning,
                              trainer.propagation().rows_moved);
    report += report_features(trainer.feature_form());
    report += memory;
  });
  if (!session.speaks()) return {};

  checkpoint.weights = outcome.result.weights;
  report += finish(outcome, checkpoint, folder.get());
  return {report, checkpoint};
}

Report run(const TrainCommand& command, Session& session) {
  const auto read = [&](const DatasetOptions& options) {
    return read_dataset(command.dataset, options);
  };
  return train(command, session, read).report;
}

}  // namespace vicinal::cli
