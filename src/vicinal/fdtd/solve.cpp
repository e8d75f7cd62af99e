#include "vicinal/fdtd/solve.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/fdtd/mirror.hpp"
#include "vicinal/fdtd/recorder.hpp"

namespace vicinal::fdtd {
namespace {

/// A look at the fields costs about as much as two steps.
constexpr Index steps_between_looks = 256;

double recording_bytes(const Problem& problem) {
  double all = 0;
  for (const Monitor& monitor : problem.monitors) {
    double bytes = sizeof(float);
    for (const Index size : monitor.shape(problem.steps)) bytes *= static_cast<double>(size);
    all += bytes;
  }
  return all;
}

/// Before which the run goes on, however faint the fields.
Index least_steps(const Problem& problem) {
  Index steps = 0;
  for (const auto& waveform : problem.waveforms) steps = std::max(steps, std::ssize(waveform));
  for (const Monitor& monitor : problem.monitors) {
    if (monitor.count > 0) {
      steps = std::max(steps, monitor.first + (monitor.count - 1) * monitor.every + 1);
    }
  }
  return steps;
}

double fraction_done(const Problem& problem, const Status& status) {
  const double by_steps = static_cast<double>(status.steps) / static_cast<double>(problem.steps);
  if (problem.decay <= 0 || status.steps < least_steps(problem)) return by_steps;
  return std::clamp(std::log(status.level) / std::log(problem.decay), by_steps, 1.0);
}

class Solver {
 public:
  Solver(Communicator& communicator, const Problem& problem, const Kernels& kernels,
         const TileShape& wish)
      : communicator_(&communicator),
        problem_(&problem),
        kernels_(&kernels),
        slab_(communicator, problem, kernels, wish,
              recording_bytes(problem) / communicator.size()) {
    for (const Monitor& monitor : problem.monitors) {
      recorders_.emplace_back(communicator, problem, monitor, slab_.layout(), slab_.field_scale());
    }
  }

  Solution run(const SolveOptions& options) {
    Solution solution{.status = {.cells = Box{.size = problem_->size()}.cells()},
                      .tiles = slab_.tiles(),
                      .storage = kernels_->storage};
    Status& status = solution.status;
    communicator_->context().synchronize();
    communicator_->barrier();
    const Stopwatch watch;
    double peak = 0;
    while (status.steps < problem_->steps && !solution.has_decayed) {
      // Early looks come sooner, to see the peak of a short pulse and to show progress at once.
      const Index more = std::clamp<Index>(status.steps, 16, steps_between_looks);
      advance(status.steps, std::min(status.steps + more, problem_->steps));
      const double largest = look(status.steps);
      peak = std::max(peak, largest);
      status.level = peak > 0 ? largest / peak : 0;
      require_no_revival(status);
      status.seconds = watch.seconds();
      solution.has_decayed =
          status.level < problem_->decay && status.steps >= least_steps(*problem_);
      status.fraction_done = fraction_done(*problem_, status);
      if (options.on_progress && communicator_->rank() == 0) options.on_progress(status);
    }
    for (MonitorRecorder& recorder : recorders_) {
      solution.recordings.push_back(recorder.collect(status.steps, options.leaves_samples));
    }
    return solution;
  }

 private:
  /// Monitors read the fields between passes, so a pass ends where one is due.
  void advance(Index& done, Index until) {
    while (done < until) {
      Index next = std::min(done + slab_.most_steps(), until);
      for (const MonitorRecorder& recorder : recorders_) next = std::min(next, recorder.next_due());
      slab_.advance(done, static_cast<int>(next - done));
      done = next;
      for (MonitorRecorder& recorder : recorders_) {
        if (recorder.next_due() == done) recorder.sample(*kernels_, slab_.fields());
      }
    }
  }

  double largest_here(Index steps) const {
    const SlabLayout& layout = slab_.layout();
    FieldView fields = slab_.fields();
    // What float16 leaves behind is about as strong as the light at which a run should end.
    fields.is_blurred = fields.storage == DType::float16 && steps >= least_steps(*problem_);
    const Index values = fields.plane_values() * (layout.end() - layout.begin());
    const Span span(communicator_->context(),
                    {.name = "fdtd largest", .cost = {.bytes = values * size_of(fields.storage)}});
    const double largest = kernels_->largest(fields, layout.begin(), layout.end());
    return std::isnan(largest) ? std::numeric_limits<double>::infinity() : largest;
  }

  double look(Index steps) const {
    const double largest = communicator_->max(largest_here(steps));
    if (std::isfinite(largest)) return largest;
    const bool is_half = kernels_->storage == DType::float16;
    throw Error(fmt::format(
        "the fields overflowed {} within {} steps; {}", name_of(kernels_->storage), steps,
        is_half
            ? "use fp32, which has more range"
            : "weaken the sources, or if a guided mode reaches into a PML, make that an absorber"));
  }

  /// In float16, rounding errors grow slowly in the corners of a PML.
  void require_no_revival(const Status& status) {
    constexpr Index least_wait = 10'000;
    if (kernels_->storage != DType::float16 || status.steps < least_steps(*problem_)) return;
    if (status.level < faintest_.level) faintest_ = status;
    if (status.steps < faintest_.steps + least_wait ||
        status.level < std::max(10 * faintest_.level, 0.02)) {
      return;
    }
    throw Error(fmt::format(
        "the fields had died away by step {}, and rounding in fp16 has made them grow again; end "
        "the run sooner, or use fp32",
        faintest_.steps));
  }

  Communicator* communicator_;
  const Problem* problem_;
  const Kernels* kernels_;
  Slab slab_;
  std::vector<MonitorRecorder> recorders_;
  Status faintest_;  ///< since the sources ended
};

Kernels kernels_for(Context& context, [[maybe_unused]] DType storage) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda_kernels(context, storage);
  }
  return cpu_kernels(context);
}

}  // namespace

Solution solve_with(Communicator& communicator, const Problem& problem, const Kernels& kernels,
                    const SolveOptions& options) {
  validate(problem);
  if (kernels.storage == DType::float16 && !problem.poles.empty()) {
    throw InputError("fp16 cannot hold the slow decay of a dispersive medium; use fp32");
  }
  for (int a = 0; a < 3; ++a) {
    if (problem.axes[a].mirror == Mirror::none) continue;
    const Folding folding(problem, a);
    Solution solution = solve_with(communicator, folding.half(), kernels, options);
    if (communicator.rank() == 0) folding.unfold(solution.recordings);
    return solution;
  }
  return Solver(communicator, problem, kernels, options.tiles).run(options);
}

Solution solve(Communicator& communicator, const Problem& problem, const SolveOptions& options) {
  if (options.storage != DType::float32 && options.storage != DType::float16) {
    throw InputError(
        fmt::format("fields cannot be kept as {}; choose fp32 or fp16", name_of(options.storage)));
  }
  Kernels kernels = kernels_for(communicator.context(), options.storage);
  if (!options.blocked) kernels.blocked.clear();
  return solve_with(communicator, problem, kernels, options);
}

}  // namespace vicinal::fdtd
