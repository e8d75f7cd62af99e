#include "cli/run_folder.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "vicinal/gnn/history.hpp"

namespace vicinal::cli {
namespace {

constexpr const char* run_file = "resume.safetensors";
constexpr const char* metrics_file = "metrics.csv";
constexpr const char* curves_file = "curves.svg";
constexpr std::array all_files{model_file, run_file, metrics_file, curves_file};

// Checkpoints then take at most a fiftieth of the time.
constexpr double least_seconds = 5;
constexpr double training_to_writing = 50;

}  // namespace

void RunFolder::check(const TrainCommand& command) {
  if (command.out.empty()) {
    if (!command.resume && command.checkpoint_every == 0) return;
    throw InputError(fmt::format("{} needs the run's folder; give --out",
                                 command.resume ? "--resume" : "--checkpoint-every"));
  }
  const Path folder = command.out;
  const bool can_resume = is_there(folder / run_file);
  if (command.overwrite || (command.resume && can_resume)) return;
  for (const char* name : all_files) {
    if (!is_there(folder / name)) continue;
    fail_in(folder / name,
            fmt::format("this is already there{}; choose another --out, or add {}--overwrite",
                        command.resume ? ", without a run to resume" : "",
                        can_resume ? "--resume or " : ""));
  }
}

RunFolder::RunFolder(const TrainCommand& command, const Session& session)
    : session_(session), folder_(command.out), every_(command.checkpoint_every) {
  if (session.speaks()) {
    lock_.emplace(folder_);
    check(command);  // again, now that no other run can be writing
    for (const char* name : all_files) {
      const OutputFile trial(folder_ / name);
    }
  }
  if (!command.resume) return;
  if (is_there(run_path())) saved_ = read_run(run_path());
  replaces_ = !saved_;
  session.say(saved_ ? fmt::format("Resuming after epoch {}.", saved_->state.history.size())
                     : fmt::format("{} holds no run yet, so this one starts anew.", command.out));
}

Path RunFolder::run_path() const {
  return folder_ / run_file;
}

bool RunFolder::is_due(Index epoch) const {
  if (every_ > 0) return epoch % every_ == 0;
  return since_written_.seconds() >=
         std::max(least_seconds, training_to_writing * writing_seconds_);
}

std::exception_ptr RunFolder::write(const std::vector<Writer>& writers) {
  std::exception_ptr first;
  for (const Writer& writer : writers) {
    const std::exception_ptr error = attempt([&] {
      OutputFile file(folder_ / writer.first);
      writer.second(file);
      if (!std::exchange(replaces_, false)) return;
      for (const char* name : all_files) {
        if (std::string_view(name) != writer.first) std::filesystem::remove(folder_ / name);
      }
    });
    if (!first) first = error;
  }
  return first;
}

void RunFolder::write_checkpoint(const SavedRun& run, Checkpoint model, Metric metric) {
  const Stopwatch writing;
  const TrainState& state = run.state;
  model.weights = state.waiting_epoch > 0 ? state.waiting : state.best;
  // The run goes first: with it there, --resume makes the rest again.
  std::exception_ptr error = write({{run_file, [&](OutputFile& file) { write_run(file, run); }}});
  if (!error) {
    error = write({{model_file, [&](OutputFile& file) { vicinal::write_checkpoint(file, model); }},
                   {metrics_file,
                    [&](OutputFile& file) { write_history_csv(file, state.history, metric); }}});
  }
  writing_seconds_ = writing.seconds();
  since_written_ = {};
  try {
    if (error && !has_warned_) std::rethrow_exception(error);
  } catch (const Error& cause) {
    session_.warn(fmt::format("Training goes on without the checkpoint of epoch {} ({}).",
                              state.history.size(), cause.what()));
  }
  has_warned_ = error != nullptr;
}

void RunFolder::write_last(const std::optional<SavedRun>& run, const Checkpoint& model,
                           const TrainResult& result) {
  const Metric metric = result.ratings.front().metric;
  std::vector<Writer> writers{
      {model_file, [&](OutputFile& file) { vicinal::write_checkpoint(file, model); }},
      {metrics_file, [&](OutputFile& file) { write_history_csv(file, result.history, metric); }},
      {curves_file, [&](OutputFile& file) { write_history_svg(file, result); }}};
  if (run) {
    writers.insert(writers.begin(), {run_file, [&](OutputFile& file) { write_run(file, *run); }});
  }
  if (const std::exception_ptr error = write(writers)) std::rethrow_exception(error);
}

bool is_finite(const TrainState& state) {
  const auto is_sound = [](const auto& named) { return !find_not_finite(named.second); };
  return std::ranges::all_of(state.weights, is_sound) &&
         std::ranges::all_of(state.means, is_sound) &&
         std::ranges::all_of(state.variances, is_sound);
}

std::string RunFolder::other_files() const {
  if (!is_there(run_path())) return fmt::format("{} and {}", metrics_file, curves_file);
  return fmt::format("{}, {} and {}", metrics_file, curves_file, run_file);
}

}  // namespace vicinal::cli
