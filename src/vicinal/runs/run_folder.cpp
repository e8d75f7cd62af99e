#include "vicinal/runs/run_folder.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/gnn/history.hpp"

namespace vicinal::runs {
namespace {

constexpr const char* run_file = "resume.safetensors";
constexpr const char* metrics_file = "metrics.csv";
constexpr const char* curves_file = "curves.svg";
constexpr const char* split_file = "drawn_split.csv";
constexpr std::array all_files{model_file, run_file, metrics_file, curves_file, split_file};
constexpr const char* replaced_folder = "replaced-run";

// Checkpoints then take at most a fiftieth of the time.
constexpr double least_seconds = 5;
constexpr double training_to_writing = 50;

bool holds_run(const Path& folder) {
  return std::ranges::any_of(all_files, [&](const char* name) { return is_there(folder / name); });
}

void move_run(const Path& from, const Path& to) {
  make_folder(to, to);
  for (const char* name : all_files) {
    if (is_there(from / name)) std::filesystem::rename(from / name, to / name);
  }
  sync_folder(to);
}

void remove_run(const Path& folder) {
  for (const char* name : all_files) std::filesystem::remove(folder / name);
}

void remove_if_empty(const Path& folder) {
  std::error_code ignored;
  std::filesystem::remove(folder, ignored);
}

}  // namespace

std::optional<SavedRun> RunFolder::find_saved(const TrainRequest& request) {
  const Path path = Path(request.out) / run_file;
  return request.resume && is_there(path) ? std::optional(read_run(path)) : std::nullopt;
}

void RunFolder::check(const TrainRequest& request) {
  if (request.out.empty()) {
    if (!request.resume && request.checkpoint_every == 0) return;
    throw InputError(fmt::format("{} needs the run's folder; give --out",
                                 request.resume ? "--resume" : "--checkpoint-every"));
  }
  const Path folder = request.out;
  const bool can_resume = is_there(folder / run_file);
  if (request.overwrite || (request.resume && can_resume)) return;
  for (const char* name : all_files) {
    if (!is_there(folder / name)) continue;
    fail_in(folder / name,
            fmt::format("this is already there{}; choose another --out, or add {}--overwrite",
                        request.resume ? ", without a run to resume" : "",
                        can_resume ? "--resume or " : ""));
  }
}

RunFolder::RunFolder(const TrainRequest& request, const Session& session)
    : session_(session), folder_(request.out), every_(request.checkpoint_every) {
  if (session.speaks()) {
    lock_.emplace(folder_);
    check(request);  // again, now that no other run can be writing
    for (const char* name : all_files) {
      const OutputFile trial(folder_ / name);
    }
  }
  if (!request.resume) return;
  saved_ = find_saved(request);
  replaces_ = !saved_;
  session.say(saved_ ? fmt::format("Resuming after epoch {}.", saved_->state.history.size())
                     : fmt::format("{} holds no run yet, so this one starts anew.", request.out));
}

Path RunFolder::run_path() const {
  return folder_ / run_file;
}

bool RunFolder::is_due(Index epoch) const {
  if (every_ > 0) return epoch % every_ == 0;
  return since_written_.seconds() >=
         std::max(least_seconds, training_to_writing * writing_seconds_);
}

void RunFolder::write(const std::vector<Writer>& writers) {
  OutputSet files;
  for (const auto& [name, writer] : writers) writer(files.add(folder_ / name));
  if (std::exchange(replaces_, false) && holds_run(folder_)) {
    has_replaced_ = true;
    // One that is waiting already is the last to have ended.
    if (replaced_run().empty()) move_run(folder_, folder_ / replaced_folder);
    remove_run(folder_);
  }
  files.commit();
}

void RunFolder::write_checkpoint(const SavedRun& run, const Checkpoint& model, Metric metric) {
  const Stopwatch writing;
  const std::vector<Epoch>& history = run.state.history;
  try {
    // The run goes first: with it there, --resume makes the rest again.
    write({{run_file, [&](OutputFile& file) { write_run(file, run); }},
           {model_file, [&](OutputFile& file) { vicinal::write_checkpoint(file, model); }},
           {metrics_file, [&](OutputFile& file) { write_history_csv(file, history, metric); }}});
    has_warned_ = false;
  } catch (const Error& cause) {
    if (!std::exchange(has_warned_, true)) {
      session_.warn(fmt::format("Training goes on without the checkpoint of epoch {} ({}).",
                                history.size(), cause.what()));
    }
  }
  writing_seconds_ = writing.seconds();
  since_written_ = {};
}

void RunFolder::write_last(const std::optional<SavedRun>& run, const Checkpoint& model,
                           const TrainResult& result,
                           const std::function<void(OutputFile&)>& write_split) {
  const Metric metric = result.ratings.front().metric;
  std::vector<Writer> writers{
      {model_file, [&](OutputFile& file) { vicinal::write_checkpoint(file, model); }},
      {metrics_file, [&](OutputFile& file) { write_history_csv(file, result.history, metric); }},
      {curves_file, [&](OutputFile& file) { write_history_svg(file, result); }}};
  if (write_split) writers.emplace_back(split_file, write_split);
  if (run) {
    writers.insert(writers.begin(), {run_file, [&](OutputFile& file) { write_run(file, *run); }});
  }
  try {
    write(writers);
  } catch (const Error&) {
    // With nothing to lose there, the model alone may still fit.
    if (!holds_run(folder_)) write({writers.at(run ? 1 : 0)});
    throw;
  }
}

Path RunFolder::replaced_run() const {
  return holds_run(folder_ / replaced_folder) ? folder_ / replaced_folder : Path();
}

void RunFolder::drop_replaced_run() const {
  if (replaced_run().empty()) return;
  remove_run(folder_ / replaced_folder);
  remove_if_empty(folder_ / replaced_folder);
}

void RunFolder::restore_replaced_run() {
  if (!std::exchange(has_replaced_, false)) return;
  Path aside = folder_ / "failed-run";
  for (int number = 2; is_there(aside); ++number) {
    aside = folder_ / fmt::format("failed-run-{}", number);
  }
  move_run(folder_, aside);
  move_run(folder_ / replaced_folder, folder_);
  remove_if_empty(folder_ / replaced_folder);
  session_.warn(fmt::format("{} keeps the earlier run, and what this one saved is in {}.",
                            folder_.string(), aside.string()));
  folder_ = aside;
}

bool is_finite(const TrainState& state) {
  const auto is_valid = [](const auto& named) { return !find_not_finite(named.second); };
  return std::ranges::all_of(state.weights, is_valid) &&
         std::ranges::all_of(state.means, is_valid) &&
         std::ranges::all_of(state.variances, is_valid);
}

std::string RunFolder::other_files() const {
  std::vector<const char*> names{metrics_file, curves_file, split_file, run_file};
  std::erase_if(names, [&](const char* name) { return !is_there(folder_ / name); });
  if (names.empty()) return "nothing else";
  return fmt::format("{} and {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

}  // namespace vicinal::runs
