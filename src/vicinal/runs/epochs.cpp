#include "vicinal/runs/epochs.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/gnn/learner.hpp"
#include "vicinal/runs/progress.hpp"

namespace vicinal::runs {
namespace {

/// Gives the number of epochs that have run.
Index resume(Trainer& trainer, const RunContext& context) {
  const SavedRun* saved = context.folder != nullptr ? context.folder->saved() : nullptr;
  const Index done = saved != nullptr ? std::ssize(saved->state.history) : 0;
  trainer.learner().communicator().require_same("the run to resume", std::to_string(done));
  if (saved == nullptr) return 0;
  const Path path = context.folder->run_path();
  require_same_run(path, saved->settings, context.run.settings);
  try {
    trainer.restore(saved->state);
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
  return done;
}

/// None if it has diverged, so that the last valid checkpoint stays.
std::optional<SavedRun> run_now(const Trainer& trainer, SavedRun run) {
  run.state = trainer.state();
  return is_finite(run.state) ? std::optional(std::move(run)) : std::nullopt;
}

void save_if_due(const Trainer& trainer, const RunContext& context, Index epoch) {
  if (!context.folder->is_due(epoch)) return;
  if (const auto run = run_now(trainer, context.run)) {
    const TrainState& state = run->state;
    context.folder->write_checkpoint(
        *run, context.model_with(state.waiting_epoch > 0 ? state.waiting : state.best),
        trainer.metric());
  }
}

void stop_after(const Epoch& epoch, const char* signal, Trainer& trainer, Outcome& outcome) {
  if (trainer.is_done()) return;
  trainer.stop();
  outcome.failure = fmt::format("{} stopped the run after epoch {}; add --resume to go on",
                                signal != nullptr ? signal : "a signal", epoch.number);
}

}  // namespace

Outcome run_epochs(Trainer& trainer, const RunContext& context) {
  Communicator& communicator = trainer.learner().communicator();
  const SharedOptions& options = context.session.options();
  const bool is_first = communicator.rank() == 0;
  Progress progress(options.console, resume(trainer, context), context.run.epochs,
                    trainer.metric());
  const bool takes_signals = context.folder != nullptr && options.process.defer_signals;
  if (takes_signals) options.process.defer_signals();

  Outcome outcome{};
  const auto after = [&](const Epoch& epoch) {
    if (is_first && !options.quiet) progress.show(epoch);
    if (is_first && context.on_epoch) outcome.thrown = attempt([&] { context.on_epoch(epoch); });
    // A signal may reach only some of the processes.
    const char* signal = takes_signals ? options.process.deferred_signal() : nullptr;
    const bool stops = communicator.max(outcome.thrown || signal != nullptr ? 1 : 0) > 0;
    if (stops) stop_after(epoch, signal, trainer, outcome);
    if (!is_first || context.folder == nullptr) return;
    if (stops || trainer.is_done()) {
      outcome.run = run_now(trainer, context.run);
    } else {
      save_if_due(trainer, context, epoch.number);
    }
  };
  try {
    outcome.result = trainer.train(after);
  } catch (const Diverged& error) {
    if (error.so_far() == nullptr) {
      throw Error(
          fmt::format("{} (no epoch was valid, so there is no model to keep)", error.what()));
    }
    return {.result = *error.so_far(), .failure = error.what()};
  }
  return outcome;
}

}  // namespace vicinal::runs
