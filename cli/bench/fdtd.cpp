// Cells times steps over the time of stepping, and how far fp16 strays from fp32.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/bench/grids.hpp"
#include "cli/commands.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/fdtd/solve.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

/// The solver's own choice comes first.
std::vector<fdtd::SolveOptions> launches_to_sweep() {
  std::vector<fdtd::SolveOptions> all{{}, {.blocked = false}, {.tiles = {.depth = 2}}};
  for (const int columns : {6, 10, 14, 20}) {
    all.push_back({.tiles = {.depth = 4, .columns = columns}});
  }
  for (const int planes : {32, 64, 96}) {
    all.push_back({.tiles = {.depth = 4, .planes = planes}});
  }
  return all;
}

class GridBench {
 public:
  GridBench(const BenchFdtdCommand& command, Session& session)
      : command_(&command), session_(&session), on_gpu_(session.job().device().is_gpu()) {
    if (command.sweep) require_gpu("--sweep");
    for (const std::string& name : command.works) {
      kinds_.push_back(static_cast<GridKind>(place_of_choice("work", name, grid_kind_names)));
      if (kinds_.back() == GridKind::rounding) require_gpu("rounding");
    }
    if (command.works.empty()) kinds_ = {GridKind::fdtdz, GridKind::cube};
    if (command.works.empty() && on_gpu_ && !command.sweep) kinds_.push_back(GridKind::rounding);
    storages_ = {field_storage(session)};
    if (on_gpu_ && !command.has_precision) storages_ = {DType::float16, DType::float32};
  }

  Report run() {
    for (const GridKind kind : kinds_) {
      for (const Index steps : step_counts()) {
        if (kind == GridKind::rounding) {
          compare_precisions(steps);
          continue;
        }
        for (const DType storage : storages_) time_launches(kind, storage, steps);
      }
    }
    return report_ += devices_;
  }

 private:
  void require_gpu(std::string_view what) const {
    if (!on_gpu_) throw InputError(fmt::format("{} needs a GPU; leave it out on a CPU", what));
  }

  std::vector<Index> step_counts() const {
    if (!command_->steps.empty()) return command_->steps;
    if (command_->sweep) return {400};
    return on_gpu_ ? std::vector<Index>{2000, 10'000} : std::vector<Index>{100};
  }

  fdtd::Solution solve_work(const GridWork& work, const fdtd::SolveOptions& options) {
    fdtd::Solution solution;
    session_->on_ranks([&](const SharedCommunicator& communicator) {
      trace_case(communicator->context(),
                 fmt::format("{}, {} steps, {}", fmt::join(work.size, " x "), work.problem.steps,
                             fdtd::precision_name(options.storage)));
      fdtd::Solution mine = solve(*communicator, work.problem, options);
      if (communicator->rank() > 0) return;
      solution = std::move(mine);
      devices_ = report_devices(*communicator);
    });
    solution.status.cells = fdtd::Box{.size = work.size}.cells();
    return solution;
  }

  void add(GridKind kind, const GridWork& work, Json facts, std::string_view text) {
    const std::string_view name = grid_kind_names.at(static_cast<int>(kind));
    facts.update({{"work", name}, {"cells", work.size}, {"steps", work.problem.steps}});
    report_.json["results"].push_back(facts);
    report_.text += line(name, fmt::format("{} cells, {} steps, {}", fmt::join(work.size, " x "),
                                           grouped(work.problem.steps), text));
  }

  void time_launches(GridKind kind, DType storage, Index steps) {
    const GridWork work = make_grid_work(kind, command_->scale, storage, steps);
    for (auto options :
         command_->sweep ? launches_to_sweep() : std::vector<fdtd::SolveOptions>(1)) {
      options.storage = storage;
      const Stopwatch watch;
      const fdtd::Solution solution = solve_work(work, options);
      const double other_seconds = watch.seconds() - solution.status.seconds;
      const std::string_view precision = fdtd::precision_name(solution.storage);
      Json facts{{"precision", precision},
                 {"gcells_per_second", solution.status.gcells_per_second()},
                 {"seconds", solution.status.seconds},
                 {"setup_seconds", other_seconds},
                 {"tiles", nullptr}};
      std::string text =
          fmt::format("{}: {:.3g} Gcell/s after {} to set up", precision,
                      solution.status.gcells_per_second(), duration(1000 * other_seconds));
      if (solution.tiles) {
        const auto [depth, rows, columns, planes] = *solution.tiles;
        facts["tiles"] = {
            {"depth", depth}, {"rows", rows}, {"columns", columns}, {"planes", planes}};
        text += fmt::format("; tiles of {} x {} x {}, {} steps deep", planes, rows, columns, depth);
      }
      add(kind, work, facts, text);
    }
  }

  void compare_precisions(Index steps) {
    const GridWork work =
        make_grid_work(GridKind::rounding, command_->scale, DType::float16, steps);
    const fdtd::Solution narrow = solve_work(work, {.storage = DType::float16});
    const fdtd::Solution wide = solve_work(work, {.storage = DType::float32});
    if (!session_->speaks()) return;
    double error = 0;
    double size = 0;
    const float* actual = narrow.recordings[0].data<float>();
    for (const double expected : wide.recordings[0].span<const float>()) {
      error += std::pow(*actual++ - expected, 2);
      size += expected * expected;
    }
    const double fraction = std::sqrt(error / size);
    add(GridKind::rounding, work, {{"fp16_error", fraction}},
        fmt::format("fp16 differs from fp32 by {:.2e} of E's norm", fraction));
  }

  const BenchFdtdCommand* command_;
  Session* session_;
  bool on_gpu_;
  std::vector<GridKind> kinds_;
  std::vector<DType> storages_;
  Report report_{{{"results", Json::array()}}};
  Report devices_;
};

}  // namespace

Report run(const BenchFdtdCommand& command, Session& session) {
  session.start_job();
  return GridBench(command, session).run();
}

}  // namespace vicinal::cli
