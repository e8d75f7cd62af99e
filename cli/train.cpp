#include <fmt/format.h>

#include "cli/epochs.hpp"
#include "cli/learning.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/balance.hpp"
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

/// Draws a split if the data set has none.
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

/// The options that depend on the labels. A run of format 1 keeps the defaults that it began with.
void suit_to_labels(TrainOptions& options, const TrainCommand& command, const Dataset& data,
                    bool is_format_1) {
  const ClassCounts counts =
      count_training_classes(data.task, data.classes, data.labels, data.split);
  if (!options.metric) {
    options.metric = is_format_1 ? usual_metric(data.task) : suited_metric(data.task, counts);
  }
  if (command.positive_class) {
    options.positive_class = parse_positive_class(*command.positive_class, data);
  } else if (is_format_1 && data.task == Task::classes && data.classes == 2) {
    options.positive_class = 1;
  } else if (data.task == Task::classes) {
    options.positive_class = usual_positive_class(counts, !data.class_names.empty());
  }
  if (command.class_weights) {
    options.class_weights = parse_class_weights(*command.class_weights, data);
  }
}

/// Gives the nodes embeddings if they have no features.
Preparation prepare(Dataset& data, const TrainCommand& command, bool is_format_1) {
  Preparation preparation{command.normalize_features, data.direction, data.schema};
  preparation.schema->weighted = data.graph.weighted();
  preparation.schema->symmetric = data.graph.symmetric();
  if (!data.features) {
    preparation.embedded = data.nodes;
    data.features = identity_features(data.nodes, data.nodes);
  }
  const bool is_left_alone =
      command.scale_features == Scaling::automatic && (command.normalize_features || is_format_1);
  if (!is_left_alone) preparation.scale = fit_feature_scale(data, command.scale_features);
  return preparation;
}

Report report_inputs(const Preparation& preparation) {
  const Index scaled = preparation.scale.scaled_columns();
  Report report{
      {{"learned_embeddings", preparation.embedded.has_value()}, {"scaled_features", scaled}}};
  if (preparation.embedded) {
    report.text = line("features", "none, so each node has a learned embedding");
  }
  if (scaled > 0) {
    report.text = line("scaled", counted(scaled, "feature") + ", by the training nodes");
  }
  return report;
}

Report report_result(const TrainOptions& options, const Checkpoint& model,
                     const TrainResult& result, double plan_ms) {
  const Epoch& last = result.history.back();
  Report report{.json = {{"metric", key_of(result.ratings.front().metric)},
                         {"best_epoch", result.best.number},
                         {"epochs", last.number}},
                .text = line("best epoch",
                             fmt::format("{} of {}{}", result.best.number, last.number,
                                         last.number < options.epochs ? ", stopped early" : ""))};
  report += report_ratings(result.ratings, model.readout, model.class_names);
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
Report finish(const Outcome& outcome, RunFolder* folder) {
  if (folder == nullptr) {
    if (outcome.thrown) std::rethrow_exception(outcome.thrown);
    if (!outcome.failure.empty()) throw Error(outcome.failure);
    return {{{"checkpoint", nullptr}}, line("saved", "no; give --out to keep the model")};
  }
  if (outcome.failure.empty() && !outcome.thrown) {
    folder->drop_replaced_run();
    const std::string path = folder->model_path().string();
    return {{{"checkpoint", path}},
            line("saved", fmt::format("{}, with {}", path, folder->other_files()))};
  }
  // A run that was stopped stays in its place, for --resume.
  if (!outcome.run) folder->restore_replaced_run();
  if (outcome.thrown) std::rethrow_exception(outcome.thrown);
  const Path replaced = folder->replaced_run();
  throw Error(fmt::format("{} (the best model so far, of epoch {}, is in {}{})", outcome.failure,
                          outcome.result.best.number, folder->model_path().string(),
                          replaced.empty() ? "" : ", and the earlier run in " + replaced.string()));
}

/// A run that is resumed reads its files as it did before.
Dataset read_for(const TrainCommand& command, const Session& session, const DatasetSource& source) {
  DatasetOptions reading = session.reading(Needs::labels);
  if (const std::optional<SavedRun> saved = RunFolder::find_saved(command)) {
    reading.files.trained = saved->schema;
    reading.files.as_format_1 = !saved->schema;
  }
  return source(reading);
}

}  // namespace

Trained train(const TrainCommand& command, Session& session, const DatasetSource& source,
              const std::function<void(const Epoch&)>& on_epoch) {
  TrainOptions asked = options_of(command, session);
  session.start_job();
  if (session.speaks()) RunFolder::check(command);
  Dataset data = read_for(command, session, source);
  const auto folder = command.out.empty() ? nullptr : std::make_unique<RunFolder>(command, session);
  const SavedRun* saved = folder ? folder->saved() : nullptr;
  if (saved != nullptr) take_length_from(*saved, command, asked);
  const bool is_format_1 = saved != nullptr && !saved->schema;
  const std::string name = command.dataset.empty() ? data.graph_source.string() : command.dataset;
  session.say(fmt::format("{}: {}", name, describe(data)));
  session.warn_of_unread_weights(data.graph, asked.model.kind);

  if (!is_format_1) sort_nodes_by_name(data);
  const ColumnOrder order = is_format_1 ? ColumnOrder() : ColumnOrder(data);
  order.sort_labels(data);
  const Report split = settle_split(data, asked.seed, session);
  suit_to_labels(asked, command, data, is_format_1);
  Checkpoint checkpoint{.preparation = prepare(data, command, is_format_1),
                        .class_names = data.class_names};
  checkpoint.architecture = architecture_of(asked, features_of(data).columns(), data.classes);
  const Preparation& preparation = checkpoint.preparation;
  const std::function model_with = [&](const Weights& weights) {
    Checkpoint model = checkpoint;
    model.weights = weights;
    return order.unsorted(model);
  };
  Report report = report_model(checkpoint.architecture, data.task, asked.precision);
  report += report_edges(data);
  report += report_inputs(preparation);
  report += split;

  Outcome outcome{};
  const Stopwatch planning;
  keep_transpose(data, session.job());
  const auto train_share = [&](DatasetShare& share) {
    Communicator& communicator = share.graph.communicator();
    scale_features(share, preparation.scale);
    order.sort_features(share);
    if (command.normalize_features) normalize_features(share);
    TrainOptions options = asked;
    options.tuning = session.tuning(share.graph, checkpoint.architecture);
    Trainer trainer(share, options);
    const double plan_ms = planning.milliseconds();
    const bool is_first = communicator.rank() == 0;
    if (is_first) checkpoint.readout = trainer.readout();
    SavedRun run{.epochs = options.epochs,
                 .patience = options.patience,
                 .schema = is_format_1 ? std::nullopt : preparation.schema};
    if (folder) run.settings = settings_of(options, preparation, data, share.graph, order);
    const Outcome mine = run_epochs(trainer, {session, folder.get(), run, model_with, on_epoch});
    const Report memory = report_memory(communicator);
    if (!is_first) return;
    outcome = mine;
    report += report_result(options, checkpoint, mine.result, plan_ms);
    report += report_devices(communicator);
    report += report_exchange(communicator.size(), trainer.propagation().tuning,
                              trainer.propagation().rows_moved);
    report += report_features(trainer.feature_form());
    report += memory;
  };
  try {
    session.on_shares(data, train_share);
    if (!session.speaks()) return {};
    checkpoint = model_with(outcome.result.weights);
    if (folder) folder->write_last(outcome.run, checkpoint, outcome.result);
  } catch (...) {
    if (folder) folder->restore_replaced_run();
    throw;
  }
  report += finish(outcome, folder.get());
  return {report, checkpoint};
}

Report run(const TrainCommand& command, Session& session) {
  const auto read = [&](const DatasetOptions& options) {
    return read_dataset(command.dataset, options);
  };
  return train(command, session, read).report;
}

}  // namespace vicinal::cli
