#include "cli/bench/grids.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/core/error.hpp"
#include "vicinal/fdtd/fdtdz.hpp"

namespace vicinal::cli {
namespace {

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

/// A slab of silicon between absorbers in x and y and a PML in z, lit from a whole plane, with one
/// snapshot of its middle.
GridWork fdtdz_work(Index side, Index zz, bool is_lit_from_above, Index steps) {
  const Index layer = zz / 14;
  const Index middle = std::min<Index>(side, 100);
  const auto epsilon = [&](Index i) { return std::abs(i % zz - zz / 2) < zz / 8 ? 12 : 2; };
  const auto absorption = [&](Index i) {
    return 0.2 *
           std::max(depth_in_layer(i % side, side, 50), depth_in_layer(i / side % side, side, 50));
  };
  const auto ones = [](Index) { return 1; };
  const Shape source = is_lit_from_above ? Shape{2, 2, side, side, 1} : Shape{2, side, 1, zz};
  const fdtd::FdtdzArguments arguments{
      .epsilon = tabulate({3, middle, middle, zz}, epsilon),
      .dt = 0.5,
      .source_field = tabulate(source, ones),
      .source_waveform = tabulate({steps, 2}, [](Index i) { return ramped_sine(i / 2); }),
      .source_position = is_lit_from_above ? 3 * zz / 4 : side / 4,
      .absorption_mask = tabulate({3, side, side}, absorption),
      .pml_kappa = tabulate({zz, 2}, ones),
      .pml_sigma = tabulate({zz, 2}, [&](Index i) { return depth_in_layer(i / 2, zz, layer); }),
      .pml_alpha =
          tabulate({zz, 2}, [&](Index i) { return 0.01 * depth_in_layer(i / 2, zz, layer); }),
      .pml_widths = {layer, layer},
      .output_steps = {steps - 1, steps, 1},
      .offset = {(side - middle) / 2, (side - middle) / 2, 0}};
  return {{side, side, zz}, fdtd::fdtdz_problem(arguments)};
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
  for (Index step = 0; step < steps; ++step) {
    problem.waveforms[0][step] = static_cast<float>(ramped_sine(step));
  }
  return {problem.size(), problem};
}

}  // namespace

GridWork make_grid_work(GridKind kind, double scale, DType storage, Index steps) {
  if (!(scale > 0) || scale > 10) throw InputError("--scale must be above 0, and at most 10");
  const auto side = [&](double full) { return std::max<Index>(8, std::llround(full * scale)); };
  if (kind == GridKind::cube) return cube_work(side(512), steps);
  const bool is_tall = kind == GridKind::rounding || storage == DType::float16;
  return fdtdz_work(side(kind == GridKind::rounding ? 300 : 1000), is_tall ? 112 : 56,
                    kind == GridKind::fdtdz_z, steps);
}

}  // namespace vicinal::cli
