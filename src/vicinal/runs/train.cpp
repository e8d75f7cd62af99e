#include "vicinal/runs/train.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/gnn/balance.hpp"
#include "vicinal/gnn/history.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/graph/edge_features.hpp"
#include "vicinal/runs/epochs.hpp"
#include "vicinal/runs/search.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

void take_length_from(const SavedRun& saved, TrainRequest& request) {
  const Index epochs = *(request.epochs = request.epochs.value_or(saved.epochs));
  request.patience = request.patience.value_or(saved.patience);
  if (epochs >= std::ssize(saved.state.history)) return;
  throw InputError(fmt::format("--epochs is {}, but the run has done {}; give at least as many",
                               epochs, saved.state.history.size()));
}

Report report_decision(const std::optional<Decision>& decision) {
  if (!decision) return {};
  const Quality& f1 = decision->f1;
  const auto cell = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  return {{{"threshold", decision->threshold},
           {"valid_f1_at_threshold", cell(f1.valid)},
           {"test_f1_at_threshold", cell(f1.test)}},
          line("threshold", fmt::format("{:.3g}, chosen on validation: F1 {} there, test {}",
                                        decision->threshold, percent(f1.valid), percent(f1.test)))};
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
  report += report_decision(result.decision);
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

/// With room for a step that outgrows its plan.
bool fits_on_samples(const std::vector<ViewShard>& views, const TrainOptions& options) {
  for (const ViewShard& view : views) view.forget_plans();
  try {
    const Trainer trial(views, options);
    return views.front().data.graph.context().available_bytes() >
           2 * trial.learner().training().arena().bytes;
  } catch (const MemoryError&) {
    return false;
  }
}

/// Samples, and scoring in pieces, fit where a whole graph does not. Only a rank that is alone can
/// try them, since ranks do not fail together.
Trainer trainer_for(const std::vector<ViewShard>& views, const TrainOptions& options) try {
  return {views, options};
} catch (const MemoryError& error) {
  const int hops = nn::traits_of(architecture_of(options, 2, 2, 1)).hops;
  if (!options.fanouts.empty() || options.model.level == Level::graphs || hops == 0) throw;
  const bool is_alone = views.front().data.graph.communicator().size() == 1;
  TrainOptions sampled = options;
  sampled.fanouts = {15, 10, 5};
  sampled.fanouts.resize(hops, 2);
  for (sampled.batch_size = 1024; sampled.batch_size >= 16; sampled.batch_size /= 4) {
    if (is_alone && !fits_on_samples(views, sampled)) continue;
    throw MemoryError(fmt::format("{}; or train on samples, with --fanout {} --batch-size {}",
                                  error.what(), fmt::join(sampled.fanouts, ","),
                                  sampled.batch_size));
  }
  throw;
}

Checkpoint with_threshold(Checkpoint model, const TrainResult& result) {
  if (result.decision) model.readout.threshold = result.decision->threshold;
  return model;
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
Dataset read_for(const TrainRequest& request, const Session& session, const DatasetSource& source) {
  DatasetOptions reading = session.reading(Needs::labels);
  reading.reads_edge_features = check_request(request);
  reading.reads_structure = true;
  // Samples are drawn from the whole graph.
  if (request.fanouts.empty()) reading.holders = session.processes();
  if (const std::optional<SavedRun> saved = RunFolder::find_saved(request)) {
    reading.files.trained = saved->schema;
    reading.files.as_format_1 = !saved->schema;
  }
  return source(reading);
}

}  // namespace

Trained train_once(const TrainRequest& given, const Session& session, const DatasetSource& source,
                   const std::function<void(const Epoch&)>& on_epoch) {
  TrainRequest request = given;
  if (session.speaks()) RunFolder::check(request);
  Dataset read = read_for(request, session, source);
  const auto folder = request.out.empty() ? nullptr : std::make_unique<RunFolder>(request, session);
  const SavedRun* saved = folder ? folder->saved() : nullptr;
  if (saved != nullptr) take_length_from(*saved, request);
  session.say(fmt::format("{}: {}",
                          request.dataset.empty() ? read.graph_source.string() : request.dataset,
                          describe(read)));

  Problem problem(std::move(read), request, session, saved);
  const Dataset& data = problem.data;
  session.warn_of_unread_weights(data.graph, problem.architecture(problem.options(request)));
  Trained trained{
      .checkpoint = {.preparation = problem.preparation, .class_names = data.class_names},
      .model = request.model};
  Checkpoint& checkpoint = trained.checkpoint;
  const std::function model_with = [&](const Weights& weights) {
    Checkpoint model = checkpoint;
    model.weights = weights;
    return problem.order.unsorted(model);
  };

  Outcome outcome{};
  const Stopwatch since_start;
  const auto train_views = [&](std::vector<ViewShard>& views) {
    const GraphShard& graph = views.front().data.graph;
    Communicator& communicator = graph.communicator();
    const bool is_first = communicator.rank() == 0;
    const bool reports = is_first || communicator.layout().processes;
    const RunSettings fingerprints =
        folder ? fingerprints_of(data, graph, problem.order) : RunSettings();
    problem.drop_held_features();
    for (ViewShard& view : views) problem.prepare(view);
    TrainRequest own = request;
    const Searched searched =
        request.search > 0 ? search(request, problem, views, session) : Searched{request.model};
    own.model = searched.model;
    const Stopwatch planning = request.search > 0 ? Stopwatch() : since_start;
    TrainOptions options = problem.options(own);
    const Architecture architecture = problem.architecture(options);
    options.tuning = session.tuning(graph, architecture);
    Trainer trainer = trainer_for(views, options);
    const double plan_ms = planning.milliseconds();
    if (reports) {
      checkpoint.architecture = architecture;
      checkpoint.readout = trainer.readout();
      trained.model = own.model;
    }
    const SavedRun run = problem.run_to_save(options, own, fingerprints);
    const Outcome mine = run_epochs(trainer, {session, folder.get(), run, model_with, on_epoch});
    const Report memory = report_memory(communicator);
    if (!is_first) return;
    outcome = mine;
    Report& report = trained.report = report_model(architecture, data.task, options.precision);
    report += problem.report;
    report += trained.searched = searched.report;
    report += report_result(options, checkpoint, mine.result, plan_ms);
    report += report_devices(communicator);
    const RunFacts& facts = trainer.learner().facts();
    report += report_exchange(communicator.size(), facts.tuning, facts.rows_moved);
    report += report_features(facts.feature_form);
    report += report_recomputing(facts.recomputed_steps);
    report += report_sampling(options, trainer.learner());
    report += memory;
  };
  try {
    session.on_views(data, problem.views, train_views);
    if (!session.speaks()) return trained;
    checkpoint = with_threshold(model_with(outcome.result.weights), outcome.result);
    if (folder) folder->write_last(outcome.run, checkpoint, outcome.result, problem.split_writer());
  } catch (...) {
    if (folder) folder->restore_replaced_run();
    throw;
  }
  trained.ratings = outcome.result.ratings;
  trained.report += finish(outcome, folder.get());
  return trained;
}

}  // namespace vicinal::runs
