#include "vicinal/fdtd/problem.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"

namespace vicinal::fdtd {
namespace {

/// `depth` runs from 0 at the layer's face to 1 at the wall behind it.
Grade graded(double spacing, Boundary boundary, double depth, Index layer) {
  Grade grade{.spacing = spacing};
  if (depth <= 0) return grade;
  if (boundary == Boundary::pml) {
    // A cubic rise to this height reflects least on the grid. The small α lets ψ forget, so that
    // a static field cannot build up in the layer.
    grade.sigma = 2.4 * depth * depth * depth;
    grade.alpha = 0.002 * (1 - depth) / spacing;
  } else if (boundary == Boundary::absorber) {
    // There and back, a wave in vacuum falls by about exp(-10).
    grade.absorption = 30 * depth * depth / (static_cast<double>(layer) * spacing);
  }
  return grade;
}

void validate_axis(const Axis& axis, char name) {
  if (axis.grades.empty()) throw InputError(fmt::format("the domain has no cells along {}", name));
  for (Index i = 0; i < axis.cells(); ++i) {
    for (const Grade& grade : axis.grades[i]) {
      const auto is_rate = [](double rate) { return rate >= 0 && std::isfinite(rate); };
      if (grade.spacing > 0 && is_rate(grade.sigma) && is_rate(grade.alpha)) continue;
      throw InputError(fmt::format(
          "cell {} along {} has the spacing (kappa) {}, sigma {} and alpha {}; make the first "
          "positive, and the others finite and not negative",
          i, name, grade.spacing, grade.sigma, grade.alpha));
    }
  }
}

void require_inside(const Box& box, const Cell& size, std::string_view what, Index number) {
  for (int a = 0; a < 3; ++a) {
    if (box.first[a] >= 0 && box.size[a] > 0 && box.size[a] <= size[a] - box.first[a]) continue;
    throw InputError(fmt::format(
        "{} {}, of {} cells from ({}), is not inside the domain of {} cells; move it", what, number,
        fmt::join(box.size, " x "), fmt::join(box.first, ", "), fmt::join(size, " x ")));
  }
}

std::string name_of_cell(const Problem& problem, const Cell& cell) {
  const Cell& origin = problem.origin;
  return fmt::format("({}, {}, {})", cell[0] - origin[0], cell[1] - origin[1], cell[2] - origin[2]);
}

}  // namespace

Axis make_axis(const std::vector<double>& widths, Boundary boundary, Index layer) {
  const Index cells = std::ssize(widths);
  const auto depth = [&](double position) {
    const double inside = std::min(position, static_cast<double>(cells) - position);
    return layer > 0 ? 1 - inside / static_cast<double>(layer) : 0;
  };
  Axis axis{.periodic = boundary == Boundary::periodic};
  for (Index i = 0; i < cells; ++i) {
    const double before = i > 0 ? widths[i - 1] : axis.periodic ? widths.back() : widths[0];
    const auto corner = static_cast<double>(i);
    axis.grades.push_back({graded((before + widths[i]) / 2, boundary, depth(corner), layer),
                           graded(widths[i], boundary, depth(corner + 0.5), layer)});
  }
  return axis;
}

void suit_pml_to_poles(Axis& axis) {
  for (auto& grades : axis.grades) {
    for (Grade& grade : grades) {
      grade.fading = grade.sigma / grade.spacing;
      grade.spacing *= 1 + 4 * grade.sigma;
    }
  }
}

void suit_pml_to_float16(Axis& axis, double dt) {
  for (auto& grades : axis.grades) {
    for (Grade& grade : grades) {
      grade.alpha = std::max(grade.alpha, 1 / (32 * dt) - grade.sigma / grade.spacing);
    }
  }
}

Index Monitor::samples_in(Index steps) const {
  const Index samples = steps > first ? ceil_div(steps - first, every) : 0;
  return count > 0 ? std::min(samples, count) : samples;
}

Shape Monitor::shape(Index steps) const {
  Shape shape{samples_in(steps), std::ssize(components), box.size[0], box.size[1], box.size[2]};
  if (frequencies.empty()) return shape;
  shape.front() = std::ssize(frequencies);
  shape.push_back(2);
  return shape;
}

void validate(const Problem& problem) {
  if (!(problem.dt > 0) || !std::isfinite(problem.dt)) {
    throw InputError(fmt::format("the time step is {}; make it positive", problem.dt));
  }
  for (int a = 0; a < 3; ++a) validate_axis(problem.axes[a], "xyz"[a]);
  for (const std::vector<float>& waveform : problem.waveforms) {
    const auto odd = std::ranges::find_if(waveform, [](float v) { return !std::isfinite(v); });
    if (odd == waveform.end()) continue;
    throw InputError(fmt::format("a waveform is {} at step {}; give finite numbers", *odd,
                                 odd - waveform.begin()));
  }
  for (Index i = 0; const Source& source : problem.sources) {
    require_inside(source.box, problem.size(), "source", i);
    if (source.component < 0 || source.component > 2 || source.waveform < 0 ||
        source.waveform >= std::ssize(problem.waveforms)) {
      throw InputError(fmt::format("source {} needs a component of E, and a waveform", i));
    }
    ++i;
  }
  for (Index i = 0; const Monitor& monitor : problem.monitors) {
    require_inside(monitor.box, problem.size(), "monitor", i);
    const std::vector<int>& components = monitor.components;
    if (monitor.first < 0 || monitor.every < 1 || components.empty() || components.size() > 6 ||
        std::ranges::min(components) < 0 || std::ranges::max(components) > 5) {
      throw InputError(fmt::format("monitor {} needs rising steps, and up to six components", i));
    }
    ++i;
  }
}

double courant_limit(const std::array<Axis, 3>& axes, double least_epsilon) {
  double sum = 0;
  for (const Axis& axis : axes) {
    if (axis.cells() == 1) continue;
    // Gershgorin's bound on the second difference, which is exact for even cells.
    double most = 0;
    for (Index i = 0; i < axis.cells(); ++i) {
      const Grade& before = axis.grades[i > 0 ? i - 1 : axis.cells() - 1][1];
      const auto& [corner, middle] = axis.grades[i];
      if (i == 0 && !axis.periodic) continue;
      most = std::max(most, (1 / before.spacing + 1 / middle.spacing) / (2 * corner.spacing));
    }
    sum += most;
  }
  return sum > 0 ? std::sqrt(least_epsilon / sum) : std::numeric_limits<double>::infinity();
}

PoleStep step_of(const Pole& pole, double dt) {
  const double stiffness = std::pow(pole.frequency * dt, 2);
  const double inertia = 2 + pole.damping * dt + stiffness / 2;
  return {.keep = 2 / inertia, .drive = dt / inertia, .spring = stiffness / inertia};
}

void require_physical(const Problem& problem, int component, const Cell& cell,
                      const Medium& medium) {
  const auto refuse = [&](std::string_view name, double value, std::string_view wanted) {
    throw InputError(fmt::format("{} of the cell {} has {} {:g}; make it {}",
                                 component_names.at(component), name_of_cell(problem, cell), name,
                                 value, wanted));
  };
  if (!(medium.epsilon > 0)) refuse("epsilon", medium.epsilon, "positive");
  if (!(medium.loss >= 0) || std::isinf(medium.loss)) {
    refuse("absorption", medium.loss, "finite and not negative");
  }
}

Response response_at(const Problem& problem, int component, const Cell& cell) {
  Medium medium = problem.medium(component, cell);
  require_physical(problem, component, cell, medium);
  auto& [epsilon, rate, drives] = medium;
  for (std::size_t p = 0; p < problem.poles.size(); ++p) {
    drives[p] *= static_cast<float>(step_of(problem.poles[p], problem.dt).drive);
    rate += drives[p] / epsilon;
  }
  bool on_wall = false;
  for (int a = 0; a < 3; ++a) {
    rate += problem.axes[a].grades[cell[a]][a == component ? 1 : 0].absorption;
    on_wall |= a != component && cell[a] == 0 && !problem.axes[a].periodic;
  }
  const double step = 1 / (1 / problem.dt + rate / 2);
  return {on_wall ? 0 : step / epsilon, rate * step, epsilon, drives};
}

Stretch stretch_of(const Grade& grade, double dt) {
  const double rate = grade.sigma / grade.spacing;
  if (rate == 0) return {.metric = 1 / grade.spacing, .take = 0, .keep = 0};
  const double keep = std::exp(-(rate + grade.alpha) * dt);
  return {
      .metric = 1 / grade.spacing, .take = (keep - 1) * rate / (rate + grade.alpha), .keep = keep};
}

double strength_at(const Problem& problem, const Source& source, const Cell& cell) {
  const double amplitude = source.amplitude(cell);
  if (!std::isfinite(amplitude)) {
    throw InputError(fmt::format("a source is {} at the cell {}; give finite numbers", amplitude,
                                 name_of_cell(problem, cell)));
  }
  if (amplitude == 0) return 0;
  const double gain = response_at(problem, source.component, cell).gain;
  if (gain == 0) return 0;
  return source.is_current ? -gain * amplitude : amplitude;
}

}  // namespace vicinal::fdtd
