// In fdtdz, E is zero just outside the domain in x and y, and no wall is within it. Our walls lie
// at index 0, so the problem has one more cell there, which is a conductor.
#include "vicinal/fdtd/fdtdz.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"

namespace vicinal::fdtd {
namespace {

constexpr Cell margin{1, 1, 0};

[[noreturn]] void refuse_shape(const char* name, const Tensor& given, std::string_view wanted) {
  throw InputError(
      fmt::format("{} has the shape {}, but must have {}", name, to_string(given.shape()), wanted));
}

Cell fdtdz_size(const FdtdzArguments& given) {
  const Tensor& mask = given.absorption_mask;
  if (mask.rank() != 3 || mask.shape()[0] != 3 || mask.size() == 0) {
    refuse_shape("absorption_mask", mask, "[3, xx, yy]");
  }
  const Shape& shape = given.pml_kappa.shape();
  if (shape.size() != 2 || shape[1] != 2 || shape[0] == 0) {
    refuse_shape("pml_kappa", given.pml_kappa, "[zz, 2]");
  }
  for (const auto& [name, table] :
       {std::pair("pml_sigma", given.pml_sigma), std::pair("pml_alpha", given.pml_alpha)}) {
    if (table.shape() != shape) refuse_shape(name, table, "that of pml_kappa, " + to_string(shape));
  }
  const auto [bottom, top] = given.pml_widths;
  if (bottom < 0 || top < 0 || bottom > shape[0] - top) {
    throw InputError(fmt::format("pml_widths of {} and {} do not fit in {} cells along z", bottom,
                                 top, shape[0]));
  }
  return {mask.shape()[1], mask.shape()[2], shape[0]};
}

Monitor fdtdz_output(const FdtdzArguments& given, const Cell& size) {
  const Shape& shape = given.epsilon.shape();
  if (shape.size() != 4 || shape[0] != 3 || given.epsilon.size() == 0) {
    refuse_shape("epsilon", given.epsilon, "[3, xx0, yy0, zz0]");
  }
  const auto [start, stop, interval] = given.output_steps;
  if (start < 0 || stop <= start || interval < 1) {
    throw InputError(fmt::format("output_steps of ({}) name no steps; give (start, stop, interval)",
                                 fmt::join(given.output_steps, ", ")));
  }
  Monitor monitor{.first = start, .every = interval, .count = (stop - start - 1) / interval + 1};
  for (int a = 0; a < 3; ++a) {
    if (given.offset[a] < 0 || given.offset[a] > size[a] - shape[a + 1]) {
      throw InputError(fmt::format(
          "epsilon of the shape {} at the offset ({}) does not fit in the domain of {} cells",
          to_string(shape), fmt::join(given.offset, ", "), fmt::join(size, " x ")));
    }
    monitor.box.first[a] = given.offset[a] + margin[a];
    monitor.box.size[a] = shape[a + 1];
  }
  return monitor;
}

int source_axis(const FdtdzArguments& given, const Cell& size) {
  const auto [xx, yy, zz] = size;
  const std::array<Shape, 3> shapes{{{2, 1, yy, zz}, {2, xx, 1, zz}, {2, 2, xx, yy, 1}}};
  const auto axis = std::ranges::find(shapes, given.source_field.shape()) - shapes.begin();
  if (axis == 3) {
    refuse_shape("source_field", given.source_field,
                 fmt::format("{}, {} or {}", to_string(shapes[0]), to_string(shapes[1]),
                             to_string(shapes[2])));
  }
  if (given.source_position < 0 || given.source_position >= size[axis]) {
    throw InputError(fmt::format("source_position {} is outside the domain; give 0 to {} along {}",
                                 given.source_position, size[axis] - 1, "xyz"[axis]));
  }
  return static_cast<int>(axis);
}

std::vector<Source> fdtdz_sources(const FdtdzArguments& given, const Cell& size) {
  const int axis = source_axis(given, size);
  std::vector<Source> sources;
  for (int channel = 0; channel < 2; ++channel) {
    Box box{margin, size};
    box.first[axis] += given.source_position - (axis == 2 ? 0 : channel);
    box.size[axis] = 1;
    for (int k = 0; k < 2; ++k) {
      const Index layer = axis == 2 ? 2 * channel + k : k;
      const auto amplitude = [field = given.source_field, box, layer](const Cell& cell) {
        return field.data<float>()[layer * box.cells() + box.place(cell)];
      };
      sources.push_back({k < axis ? k : k + 1, box, amplitude, channel});
    }
  }
  return sources;
}

}  // namespace

Problem fdtdz_problem(const FdtdzArguments& given) {
  const Cell size = fdtdz_size(given);
  const Monitor output = fdtdz_output(given, size);
  Problem problem{.dt = given.dt,
                  .steps = output.first + (output.count - 1) * output.every + 1,
                  .sources = fdtdz_sources(given, size),
                  .monitors = {output}};

  const Tensor& waveform = given.source_waveform;
  if (waveform.rank() != 2 || waveform.columns() != 2 || waveform.rows() < problem.steps) {
    refuse_shape("source_waveform", waveform,
                 fmt::format("[{}, 2], to reach the last of output_steps", problem.steps));
  }
  problem.waveforms.resize(2);
  for (Index i = 0; i < 2 * problem.steps; ++i) {
    problem.waveforms[i % 2].push_back(waveform.data<float>()[i]);
  }

  for (int a = 0; a < 2; ++a) problem.axes[a].grades.resize(size[a] + margin[a]);
  problem.axes[2] = {.grades = std::vector<std::array<Grade, 2>>(size[2]), .periodic = true};
  for (Index i = 0; i < 2 * size[2]; ++i) {
    problem.axes[2].grades[i / 2][i % 2] = {.spacing = given.pml_kappa.data<float>()[i],
                                            .sigma = given.pml_sigma.data<float>()[i],
                                            .alpha = given.pml_alpha.data<float>()[i]};
  }

  problem.epsilon = {given.epsilon, output.box};
  problem.medium = [size, mask = given.absorption_mask](int component, const Cell& cell) {
    if (cell[0] == 0 || cell[1] == 0) return Medium{std::numeric_limits<double>::infinity()};
    return Medium{1,
                  mask.data<float>()[(component * size[0] + cell[0] - 1) * size[1] + cell[1] - 1]};
  };
  problem.origin = margin;
  return problem;
}

}  // namespace vicinal::fdtd
