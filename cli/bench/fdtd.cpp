// Cells times steps over the time of stepping, on fdtdz's kind of work and on a cube.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.hpp"
#include "cli/wording.hpp"
#include "vicinal/fdtd/fdtdz.hpp"
#include "vicinal/fdtd/solve.hpp"

namespace vicinal::cli {
namespace {

struct GridWork {
  fdtd::Cell size;  ///< what is counted, without any cells that the solver adds
  fdtd::Problem problem;
};

/// `value` gets each element's place.
template <class Value>
Tensor tabulate(Shape shape, const Value& value) {
  Tensor tensor = Tensor::host(DType::float32, std::move(shape));
  for (Index i = 0; float& element : tensor.span<float>()) element = static_cast<float>(value(i++));
  return tensor;
}

double ramped_sine(Index step) {
  const double phase = 0.1 * static_cast<double>(step);
  return std::sin(phase) * std::min(phase / 20, 1.0);
}

/// From 0 inside to 1 at either end.
double depth_in_layer(Index i, Index cells, Index layer) {
  return std::max(0.0,
                  1 - static_cast<double>(std::min(i, cells - 1 - i)) / static_cast<double>(layer));
}

/// A slab of silicon between absorbers in x and y and a PML in z, lit by a waveguide's worth of a
/// y plane, with one snapshot of its middle. It has the heights that fdtdz allows.
GridWork fdtdz_work(Index side, DType storage, Index steps) {
  const Index zz = storage == DType::float16 ? 112 : 56;
  const Index layer = zz / 14;
  const Index middle = std::min<Index>(side, 100);
  const auto in_core = [&](Index i) { return std::abs(i % zz - zz / 2) < zz / 8; };
  return {
      {side, side, zz},
      fdtd::fdtdz_problem({
          .epsilon =
              tabulate({3, middle, middle, zz}, [&](Index i) { return in_core(i) ? 12 : 2; }),
          .dt = 0.5,
          .source_field =
              tabulate({2, side, 1, zz},
                       [&](Index i) { return std::abs(i / zz % side - side / 2) < 50 ? 1 : 0; }),
          .source_waveform = tabulate({steps, 2}, [](Index i) { return ramped_sine(i / 2); }),
          .source_position = side / 2,
          .absorption_mask = tabulate({3, side, side},
                                      [&](Index i) {
                                        return 0.2 *
                                               std::max(depth_in_layer(i % side, side, 50),
                                                        depth_in_layer(i / side % side, side, 50));
                                      }),
          .pml_kappa = tabulate({zz, 2}, [](Index) { return 1; }),
          .pml_sigma = tabulate({zz, 2}, [&](Index i) { return depth_in_layer(i / 2, zz, layer); }),
          .pml_alpha = tabulate({zz, 2}, [](Index) { return 0; }),
          .pml_widths = {layer, layer},
          .output_steps = {steps - 1, steps, 1},
          .offset = {(side - middle) / 2, (side - middle) / 2, 0},
      })};
}

/// A dipole in vacuum, with 12 cells of PML on six faces, and a probe.
GridWork cube_work(Index side, Index steps) {
  const fdtd::Box middle{{side / 2, side / 2, side / 2}};
  fdtd::Problem problem{.steps = steps,
                        .waveforms = {std::vector<float>(steps)},
                        .sources = {{.box = middle}},
                        .monitors = {{.box = middle, .first = 15, .every = 16}}};
  problem.axes.fill(
      make_axis(std::vector<double>(side, 1), fdtd::Boundary::pml, std::min<Index>(12, side / 3)));
  for (Index step = 0; step < steps; ++step)
    problem.waveforms[0][step] = static_cast<float>(ramped_sine(step));
  return {problem.size(), problem};
}

GridWork grid_work(const std::string& name, double scale, DType storage, Index steps) {
  if (!(scale > 0 && scale <= 100)) throw InputError("--scale must be above 0, and at most 100");
  const auto side = [&](double full) { return std::max<Index>(8, std::llround(full * scale)); };
  constexpr std::array<std::string_view, 2> names{"fdtdz", "cube"};
  if (place_of_choice("work", name, names) == 0) return fdtdz_work(side(1000), storage, steps);
  return cube_work(side(512), steps);
}

}  // namespace

Report run(const BenchFdtdCommand& command, Session& session) {
  session.start_job();
  const fdtd::SolveOptions options{.storage = field_storage(session), .blocked = !command.plain};
  Report report{{{"results", Json::array()}}};
  Report devices;
  for (const std::string& name : command.works) {
    for (const Index steps : command.steps) {
      const GridWork work = grid_work(name, command.scale, options.storage, steps);
      session.on_ranks([&](const SharedCommunicator& communicator) {
        trace_case(communicator->context(), fmt::format("{}, {} steps", name, steps));
        fdtd::Solution solution = solve(*communicator, work.problem, options);
        if (communicator->rank() > 0) return;
        solution.status.cells = fdtd::Box{.size = work.size}.cells();
        const double rate = solution.status.gcells_per_second();
        const char* precision = solution.storage == DType::float16 ? "fp16" : "fp32";
        report.json["results"].push_back({{"work", name},
                                          {"cells", work.size},
                                          {"steps", steps},
                                          {"precision", precision},
                                          {"tiled", solution.was_blocked},
                                          {"seconds", solution.status.seconds},
                                          {"gcells_per_second", rate}});
        report.text +=
            line(name, fmt::format("{} cells, {} steps, {}{}: {:.3g} Gcell/s",
                                   fmt::join(work.size, " x "), grouped(steps), precision,
                                   solution.was_blocked ? ", tiled" : "", rate));
        devices = report_devices(*communicator);
      });
    }
  }
  return report += devices;
}

}  // namespace vicinal::cli
