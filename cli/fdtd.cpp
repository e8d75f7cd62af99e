
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.hpp"
#include "vicinal/fdtd/scene/read.hpp"
#include "vicinal/fdtd/scene/results.hpp"
#include "vicinal/runs/progress.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

/// A bar on a terminal, and elsewhere a line now and then.
class StepProgress {
 public:
  explicit StepProgress(Console console) : console_(std::move(console)) {}
  StepProgress(const StepProgress&) = delete;
  StepProgress& operator=(const StepProgress&) = delete;
  ~StepProgress() {
    if (on_terminal_ && shown_) console_.write("\r\x1b[K");
  }

  void show(const fdtd::Status& status) {
    if (since_shown_.seconds() < (on_terminal_ ? 0.1 : shown_ ? 10 : 1)) return;
    const std::string text =
        fmt::format("step {}  {:.3g} Gcell/s  fields at {:.1e} of their peak",
                    grouped(status.steps), status.gcells_per_second(), status.level);
    const auto done = static_cast<Index>(1000 * status.fraction_done);
    console_.write(on_terminal_ ? "\r" + with_bar(console_, text, done, 1000) + "\x1b[K"
                                : text + "\n");
    shown_ = true;
    since_shown_ = {};
  }

 private:
  Console console_;
  bool on_terminal_ = console_.is_terminal();
  bool shown_ = false;
  Stopwatch since_shown_;
};

Report report_outcome(const fdtd::Outcome& outcome) {
  const fdtd::Status& status = outcome.solution.status;
  Report report{Json::parse(summarize(outcome))};
  report.text =
      line("grid",
           fmt::format("{} cells, with the absorbing layers", fmt::join(outcome.cells, " x "))) +
      line("steps",
           fmt::format("{}, to the time {:.4g}, with the fields at {:.1e} of their peak",
                       grouped(status.steps), report.json["time"].get<double>(), status.level)) +
      line("speed", fmt::format("{:.3g} Gcell/s in {}, for {}", status.gcells_per_second(),
                                report.json["precision"].get<std::string>(),
                                duration(1000 * status.seconds)));
  return report;
}

}  // namespace

DType field_storage(const Session& session) {
  const Precision precision = session.options().precision;
  if (precision != Precision::fp32 && precision != Precision::fp16) {
    throw InputError(fmt::format("fields cannot be kept in --precision {}; choose fp32 or fp16",
                                 name_of(precision)));
  }
  if (precision == Precision::fp16 && !session.job().device().is_gpu()) {
    session.warn("The CPU keeps the fields in fp32; only a GPU gains by fp16.");
  }
  return storage_of(precision);
}

Report run(const FdtdCommand& command, Session& session) {
  session.start_job();
  const DType storage = field_storage(session);
  std::vector<Path> inputs;
  const fdtd::Scene scene = fdtd::read_scene(command.scene, inputs);
  const bool saves = !command.out.empty() && session.speaks();
  if (saves) fdtd::check_results_folder(command.out, command.overwrite, inputs);

  fdtd::Outcome outcome;
  Report devices;
  session.on_ranks([&](const SharedCommunicator& communicator) {
    for (const Path& input : inputs) {
      if (!communicator->layout().processes) break;
      communicator->require_same("the scene", MappedFile(input).text());
    }
    StepProgress progress(session.options().console);
    fdtd::SolveOptions options{.storage = storage};
    if (!session.options().quiet) {
      options.on_progress = [&](const fdtd::Status& now) { progress.show(now); };
    }
    try {
      fdtd::Outcome seen = simulate(*communicator, scene, options);
      if (communicator->rank() > 0) return;
      outcome = std::move(seen);
    } catch (const InputError& error) {
      fail_in(command.scene, error.what());
    }
    devices = report_devices(*communicator);
  });
  if (!session.speaks()) return {};

  for (const std::string& warning : outcome.warnings) session.warn(warning);
  Report report = report_outcome(outcome);
  if (saves) {
    // The run was long enough for the folder to have changed.
    fdtd::check_results_folder(command.out, command.overwrite, inputs);
    write_results(command.out, outcome);
  } else {
    report.json["files"].clear();
  }
  const auto files = report.json["files"].get<std::vector<std::string>>();
  report.text += line("saved", saves ? fmt::format("{}: {}", command.out, fmt::join(files, ", "))
                                     : "no; give --out to keep the results");
  return report += devices;
}

}  // namespace vicinal::cli
