#include "vicinal/fdtd/scene/build.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/fdtd/scene/spectra.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::fdtd {
namespace {

constexpr double two_pi = 2 * std::numbers::pi;
/// 33 ps, for a scene that gives no time and whose fields do not decay.
constexpr double longest_time = 10'000;
constexpr double most_steps = 1e9;

struct Band {
  double middle;
  double deviation;

  /// Its ends get a third of the middle's amplitude.
  explicit Band(const std::vector<double>& wavelengths) {
    const auto [shortest, longest] = std::ranges::minmax(wavelengths);
    middle = (1 / shortest + 1 / longest) / 2;
    deviation = std::max(1 / shortest - middle, 0.1 * middle) / 1.5;
  }
};

/// Above it a waveform holds nothing that matters.
double top_frequency(const Waveform& waveform) {
  if (waveform.kind == Waveform::Kind::samples) return endless;
  const Band band(waveform.wavelengths);
  return band.middle + 4 * band.deviation;
}

Source source_of(const Emitter& emitter, const Mesh& mesh, double resolution) {
  Source source{.component = emitter.component, .is_current = true};
  std::array<std::vector<double>, 3> densities;
  for (int a = 0; a < 3; ++a) {
    const bool half = a == emitter.component;
    const double center = emitter.region.center[a];
    densities[a] = mesh[a].weights(center, emitter.region.size[a], half, true);
    Index first = -1;
    for (Index i = 0; i < mesh[a].cells() && !mesh[a].is_flat(); ++i) {
      if (densities[a][i] == 0) continue;
      const auto [low, high] = mesh[a].reach(i, half);
      const double off_axis = a == emitter.normal ? 0 : mesh[a].position(i, half) - center;
      densities[a][i] *= std::exp(-std::pow(off_axis / emitter.waist, 2)) / (high - low);
      if (first < 0) source.box.first[a] = first = i;
      source.box.size[a] = i + 1 - first;
    }
  }
  // A sheet of current sends half of itself each way, with the opposite sign.
  const double scale = (emitter.normal ? -2 : 1) * emitter.amplitude / resolution;
  source.amplitude = [densities, scale](const Cell& cell) {
    return scale * densities[0][cell[0]] * densities[1][cell[1]] * densities[2][cell[2]];
  };
  return source;
}

/// Under Bloch boundaries a source has their phase across it, and so two parts.
void add_with_phases(const Source& source, const Mesh& mesh, const Vector& center,
                     Problem& problem) {
  if (!problem.is_complex()) return problem.sources.push_back(source);
  for (const int part : {0, 1}) {
    Source& own = problem.sources.emplace_back(source);
    own.part = part;
    own.amplitude = [source, &mesh, center, part](const Cell& cell) {
      double phase = 0;
      for (int a = 0; a < 3; ++a) {
        phase +=
            mesh[a].wavevector() * (mesh[a].position(cell[a], a == source.component) - center[a]);
      }
      return source.amplitude(cell) * (part == 0 ? std::cos(phase) : std::sin(phase));
    };
  }
}

Source source_of(const Current& current, double resolution) {
  const Shape& shape = current.densities.shape();
  const Box box{current.first, {shape[0], shape[1], shape[2]}};
  return {.component = current.component,
          .box = box,
          .amplitude = [densities = current.densities.data<float>(), box, resolution](
                           const Cell& cell) { return densities[box.place(cell)] / resolution; },
          .is_current = true,
          .is_projected = current.is_projected};
}

/// Sources often share a waveform, and there may be thousands of them.
Index number_of(const std::vector<float>& waveform, Problem& problem) {
  const Index place = std::ranges::find(problem.waveforms, waveform) - problem.waveforms.begin();
  if (place == std::ssize(problem.waveforms)) problem.waveforms.push_back(waveform);
  return place;
}

/// Four samples to the shortest period, in whole passes of the solver if that is possible.
Index default_interval(const Scene& scene, const Detector& detector, double dt) {
  double top = 0;
  for (const Emitter& emitter : scene.emitters) {
    top = std::max(top, top_frequency(emitter.waveform));
  }
  for (const double wavelength : detector.wavelengths) top = std::max(top, 1 / wavelength);
  const auto steps = static_cast<Index>(std::clamp(1 / (4 * top * dt), 1.0, 16.0));
  return steps >= 4 ? steps / 4 * 4 : std::min<Index>(steps, 2);
}

Monitor monitor_of(const Scene& scene, const Mesh& mesh, const Detector& detector, double dt,
                   Index steps) {
  Monitor monitor{.box = box_of(mesh, detector),
                  .components = detector.components,
                  .every = detector.every.value_or(default_interval(scene, detector, dt))};
  monitor.first = monitor.every - 1;
  for (const double wavelength : detector.wavelengths) {
    monitor.frequencies.push_back(1 / (wavelength * scene.resolution));
  }
  if (detector.kind == Detector::Kind::flux) {
    const int next = (detector.normal + 1) % 3;
    const int last = (detector.normal + 2) % 3;
    monitor.components = {next, last, 3 + next, 3 + last};
  }
  if (detector.kind != Detector::Kind::snapshot) return monitor;

  const std::vector<double>& times = detector.times;
  monitor.count = std::ssize(times);
  if (times.back() > static_cast<double>(steps + 1) * dt) {
    throw InputError(
        fmt::format("the monitor {} is due at {:g}, after the run's end; raise \"time\"",
                    quote(detector.name), times.back()));
  }
  monitor.first = std::clamp<Index>(std::llround(times.front() / dt), 1, steps) - 1;
  if (monitor.count == 1) return monitor;
  const Index room = (steps - 1 - monitor.first) / (monitor.count - 1);
  monitor.every =
      std::max<Index>(1, std::min<Index>(std::llround((times[1] - times[0]) / dt), room));
  return monitor;
}

/// In the solver's units.
double step_of(const Scene& scene, const Mesh& mesh) {
  if (scene.time_step) return *scene.time_step * scene.resolution;
  double least = std::min(1.0, scene.background.epsilon);
  for (const Solid& solid : scene.solids) least = std::min(least, solid.material.epsilon);
  for (const Solid& solid : scene.reference ? *scene.reference : scene.solids) {
    least = std::min(least, solid.material.epsilon);
  }
  std::array<Axis, 3> axes;
  for (int a = 0; a < 3; ++a) axes[a] = mesh[a].to_axis(scene.resolution);
  return 0.99 * std::min(courant_limit(axes, least), 1.0);
}

}  // namespace

std::vector<float> sample_waveform(const Waveform& waveform, double dt, Index steps) {
  std::vector<float> values;
  const auto fill = [&](double last_step, const auto& at) {
    for (Index step = 0; step < steps && static_cast<double>(step) <= last_step; ++step) {
      values.push_back(static_cast<float>(at(static_cast<double>(step) * dt)));
    }
  };
  if (waveform.kind == Waveform::Kind::pulse) {
    // It is odd about a step, so it sums to zero and leaves no charge behind.
    const Band band(waveform.wavelengths);
    const double width = 1 / (two_pi * band.deviation);
    const double middle = std::ceil(5.5 * width / dt);
    fill(2 * middle, [&](double time) {
      time -= middle * dt;
      return std::sin(two_pi * band.middle * time) * std::exp(-std::pow(time / width, 2) / 2);
    });
  } else if (waveform.kind == Waveform::Kind::ramp) {
    fill(endless, [&](double time) {
      const double periods = time / waveform.wavelengths.front();
      const double risen = std::min(periods / waveform.periods, 1.0);
      return std::sin(two_pi * periods) * std::pow(std::sin(two_pi * risen / 4), 2);
    });
  } else {
    const double interval = waveform.interval.value_or(dt);
    const std::size_t last = waveform.values.size() - 1;
    fill(static_cast<double>(last) * interval / dt + 1e-6, [&](double time) {
      const std::size_t i = std::min(static_cast<std::size_t>(time / interval), last);
      return std::lerp(waveform.values[i], waveform.values[std::min(i + 1, last)],
                       time / interval - static_cast<double>(i));
    });
  }
  return values;
}

Box box_of(const Mesh& mesh, const Detector& detector) {
  Box box = detector.cells.value_or(box_of(mesh, detector.region));
  if (detector.kind != Detector::Kind::flux) return box;
  for (int a = 0; a < 3; ++a) {
    // Samples at the region's edges count in part, so take those around it too.
    const Index end = box.first[a] + box.size[a] + (a == detector.normal ? 0 : 1);
    const bool wraps = mesh[a].is_periodic() && a != detector.normal;
    box.first[a] = wraps ? 0 : std::max<Index>(box.first[a] - 1, 0);
    box.size[a] = a == detector.normal
                      ? 2
                      : (wraps ? mesh[a].cells() : std::min(end, mesh[a].cells())) - box.first[a];
  }
  return box;
}

double time_step_of(const Scene& scene, const Mesh& mesh) {
  return step_of(scene, mesh) / scene.resolution;
}

std::vector<Detector> detectors_of_fields(const Scene& scene) {
  std::vector<Detector> all = scene.detectors;
  std::erase_if(all, [](const Detector& each) { return each.kind == Detector::Kind::epsilon; });
  for (const Tap& tap : scene.taps) {
    all.push_back({.kind = Detector::Kind::dft,
                   .name = "of a mode or a design",
                   .components = {0, 1, 2},
                   .wavelengths = tap.wavelengths,
                   .cells = tap.box});
  }
  return all;
}

Problem build_problem(const Scene& scene, const Mesh& mesh, const Structure& structure) {
  const double resolution = scene.resolution;
  Problem problem;
  for (int a = 0; a < 3; ++a) problem.axes[a] = mesh[a].to_axis(resolution);
  problem.dt = step_of(scene, mesh);
  const double dt = problem.dt / resolution;
  const double steps = std::ceil(scene.time.value_or(longest_time) / dt - 1e-6);
  if (scene.time && steps > most_steps) {
    throw InputError(fmt::format("the run would take {:.3g} steps; shorten \"time\"", steps));
  }
  problem.steps = static_cast<Index>(std::clamp(steps, 1.0, scene.time ? most_steps : 1e7));
  for (const auto& [frequency, damping] : scene.poles) {
    problem.poles.push_back({frequency / resolution, damping / resolution});
  }
  if (!scene.poles.empty()) std::ranges::for_each(problem.axes, suit_pml_to_poles);
  problem.medium = [&structure, resolution](int component, const Cell& cell) {
    auto [epsilon, conductivity, strengths] = structure.at(component, cell);
    for (float& strength : strengths) strength *= static_cast<float>(1 / (resolution * resolution));
    return Medium{epsilon, conductivity * loss_per_siemens / (epsilon * resolution), strengths};
  };
  if (scene.patch.added) {
    problem.changing = scene.patch.cells();
    problem.cache = {scene.patch.cache, &scene.patch.cache->outside};
  }
  for (const Emitter& emitter : scene.emitters) {
    Source source = source_of(emitter, mesh, resolution);
    source.waveform = number_of(sample_waveform(emitter.waveform, dt, problem.steps), problem);
    if (emitter.amplitude != 0) add_with_phases(source, mesh, emitter.region.center, problem);
  }
  for (const Current& current : scene.currents) {
    problem.sources.push_back(source_of(current, resolution));
    problem.sources.back().waveform = number_of(current.waveform, problem);
  }
  for (const Detector& detector : detectors_of_fields(scene)) {
    problem.monitors.push_back(monitor_of(scene, mesh, detector, dt, problem.steps));
    keep_steady_part(scene, detector, problem, problem.monitors.back());
  }
  return problem;
}

}  // namespace vicinal::fdtd
