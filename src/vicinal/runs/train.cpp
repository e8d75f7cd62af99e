#include "vicinal/runs/train.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/balance.hpp"
#include "vicinal/gnn/history.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/graph/edge_features.hpp"
#include "vicinal/runs/epochs.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

TrainOptions options_of(const TrainRequest& request, const Session& session) {
  TrainOptions options = options_for(request.model);
  options.epochs = request.epochs.value_or(options.epochs);
  options.patience = request.patience.value_or(0);
  options.metric = request.metric;
  options.seed = request.seed;
  options.precision = session.options().precision;
  return options;
}

void take_length_from(const SavedRun& saved, const TrainRequest& request, TrainOptions& options) {
  options.epochs = request.epochs.value_or(saved.epochs);
  options.patience = request.patience.value_or(saved.patience);
  if (options.epochs >= std::ssize(saved.state.history)) return;
  throw InputError(fmt::format("--epochs is {}, but the run has done {}; give at least as many",
                               options.epochs, saved.state.history.size()));
}

/// Draws a split if the data set has none.
Report settle_split(Dataset& data, std::uint64_t seed, const Session& session) {
  const bool is_drawn = !data.split;
  if (is_drawn) {
    session.say(fmt::format(
        "The data set has no split, so a stratified one is drawn 60 : 20 : 20 by seed {}.", seed));
    data.split = stratified_split({data.labels, data.task}, seed);
  }
  Report report = report_split(data.split, is_drawn ? fmt::format(", drawn by seed {}", seed) : "");
  report.json["split"] = is_drawn ? "stratified" : "given";
  return report;
}

/// The options that depend on the labels. A run of format 1 keeps the defaults that it began with.
void suit_to_labels(TrainOptions& options, const TrainRequest& request, const Dataset& data,
                    bool is_format_1) {
  const ClassCounts counts =
      count_training_classes(data.task, data.classes, data.labels, data.split);
  if (!options.metric) {
    options.metric = is_format_1 ? usual_metric(data.task) : suited_metric(data.task, counts);
  }
  if (request.positive_class) {
    options.positive_class = parse_positive_class(*request.positive_class, data);
  } else if (is_format_1 && data.task == Task::classes && data.classes == 2) {
    options.positive_class = 1;
  } else if (data.task == Task::classes) {
    options.positive_class = usual_positive_class(counts, !data.class_names.empty());
  }
  if (request.class_weights) {
    options.class_weights = parse_class_weights(*request.class_weights, data);
  }
}

/// Gives the nodes embeddings if they have no features.
Preparation prepare(Dataset& data, const TrainRequest& request, bool is_format_1) {
  Preparation preparation{request.normalize_features, data.direction, data.schema};
  preparation.schema->weighted = data.graph.weighted();
  preparation.schema->symmetric = data.graph.symmetric();
  if (!data.features) {
    preparation.embedded = data.nodes;
    data.features = identity_features(data.nodes, data.nodes);
  }
  const bool is_left_alone =
      request.scale_features == Scaling::automatic && (request.normalize_features || is_format_1);
  if (!is_left_alone) preparation.scale = fit_feature_scale(data, request.scale_features);
  preparation.edge_scale = fit_edge_scale(data, request.scale_features);
  scale_edge_features(data, preparation.edge_scale);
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
Dataset read_for(const TrainRequest& request, const TrainOptions& options, const Session& session,
                 const DatasetSource& source) {
  DatasetOptions reading = session.reading(Needs::labels);
  reading.reads_edge_features = architecture_of(options, 1, 1, 1).edge_features > 0;
  if (const std::optional<SavedRun> saved = RunFolder::find_saved(request)) {
    reading.files.trained = saved->schema;
    reading.files.as_format_1 = !saved->schema;
  }
  return source(reading);
}

}  // namespace

Trained train(const TrainRequest& request, Session& session, const DatasetSource& source,
              const std::function<void(const Epoch&)>& on_epoch) {
  TrainOptions asked = options_of(request, session);
  session.start_job();
  if (session.speaks()) RunFolder::check(request);
  Dataset data = read_for(request, asked, session, source);
  const auto folder = request.out.empty() ? nullptr : std::make_unique<RunFolder>(request, session);
  const SavedRun* saved = folder ? folder->saved() : nullptr;
  if (saved != nullptr) take_length_from(*saved, request, asked);
  const bool is_format_1 = saved != nullptr && !saved->schema;
  const std::string name = request.dataset.empty() ? data.graph_source.string() : request.dataset;
  session.say(fmt::format("{}: {}", name, describe(data)));
  session.warn_of_unread_weights(data.graph, architecture_of(asked, 1, 1));
  require_finite_edge_features(data);

  if (!is_format_1) sort_nodes_by_name(data);
  const ColumnOrder order = is_format_1 ? ColumnOrder() : ColumnOrder(data);
  order.sort_columns(data);
  const Report split = settle_split(data, asked.seed, session);
  suit_to_labels(asked, request, data, is_format_1);
  Checkpoint checkpoint{.preparation = prepare(data, request, is_format_1),
                        .class_names = data.class_names};
  checkpoint.architecture = architecture_of(asked, features_of(data).columns(), data.classes,
                                            data.edge_features ? data.edge_features.columns() : 0);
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
  const auto train_shard = [&](DatasetShard& shard) {
    Communicator& communicator = shard.graph.communicator();
    scale_features(shard, preparation.scale);
    order.sort_features(shard);
    if (request.normalize_features) normalize_features(shard);
    TrainOptions options = asked;
    options.tuning = session.tuning(shard.graph, checkpoint.architecture);
    Trainer trainer(shard, options);
    const double plan_ms = planning.milliseconds();
    const bool is_first = communicator.rank() == 0;
    if (is_first) checkpoint.readout = trainer.readout();
    SavedRun run{.epochs = options.epochs,
                 .patience = options.patience,
                 .schema = is_format_1 ? std::nullopt : preparation.schema};
    if (folder) run.settings = settings_of(options, preparation, data, shard.graph, order);
    const Outcome mine = run_epochs(trainer, {session, folder.get(), run, model_with, on_epoch});
    const Report memory = report_memory(communicator);
    if (!is_first) return;
    outcome = mine;
    report += report_result(options, checkpoint, mine.result, plan_ms);
    report += report_devices(communicator);
    const RunFacts& facts = trainer.learner().facts();
    report += report_exchange(communicator.size(), facts.tuning, facts.rows_moved);
    report += report_features(facts.feature_form);
    report += memory;
  };
  try {
    session.on_shards(data, train_shard);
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

}  // namespace vicinal::runs
