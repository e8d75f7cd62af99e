#include "vicinal/fdtd/scene/simulate.hpp"

#include <algorithm>
#include <complex>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/fdtd/scene/build.hpp"
#include "vicinal/fdtd/scene/pictures.hpp"
#include "vicinal/fdtd/scene/spectra.hpp"

namespace vicinal::fdtd {
namespace {

using Complex = std::complex<double>;

std::span<std::complex<float>> as_complex(const Tensor& spectra) {
  return {reinterpret_cast<std::complex<float>*>(spectra.data<float>()),
          static_cast<std::size_t>(spectra.size() / 2)};
}

void divide(const Tensor& spectra, const std::vector<Complex>& source) {
  const Index items = spectra.size() / 2 / std::ssize(source);
  parallel_for(std::ssize(source), 16, [&](Index f) {
    const auto factor = std::complex<float>(1.0 / source[f]);
    for (std::complex<float>& value : as_complex(spectra).subspan(f * items, items)) {
      value *= factor;
    }
  });
}

/// The mean power along the normal. E lies in the plane, and H half a cell to either side.
std::vector<double> flux_of(const Tensor& spectra, const Mesh& mesh, const Detector& detector,
                            const Box& box) {
  const int normal = detector.normal;
  const auto fields = as_complex(spectra);
  Box plane{.size = box.size};
  plane.size[normal] = 1;
  const Cell strides{box.size[1] * box.size[2], box.size[2], 1};
  std::vector<double> flux(detector.wavelengths.size());
  for (int k = 0; k < 2; ++k) {
    std::array<std::vector<double>, 3> weights;
    for (int a = 0; a < 3; ++a) {
      weights[a] = mesh[a].weights(detector.region.center[a], detector.region.size[a],
                                   a == (normal + 1 + k) % 3, false);
    }
    for (Index i = 0; i < plane.cells(); ++i) {
      const Cell cell = plane.cell(i);
      double area = k == 0 ? 1 : -1;
      Index behind = 0;
      for (int a = 0; a < 3; ++a) {
        if (a != normal) area *= weights[a][box.first[a] + cell[a]];
        behind += cell[a] * strides[a];
      }
      for (Index f = 0; f < std::ssize(flux); ++f) {
        const auto at = [&](Index component, Index ahead) {
          return Complex(
              fields[(4 * f + component) * box.cells() + behind + ahead * strides[normal]]);
        };
        flux[f] += area * std::real(at(k, 1) * std::conj(at(3 - k, 0) + at(3 - k, 1))) / 4;
      }
    }
  }
  return flux;
}

Tensor epsilons_in(const Structure& structure, const Box& box) {
  Tensor values = Tensor::host(DType::float32, {3, box.size[0], box.size[1], box.size[2]});
  parallel_for(values.size(), 1 << 12, [&, out = values.data<float>()](Index i) {
    out[i] = static_cast<float>(
        structure.epsilon_at(static_cast<int>(i / box.cells()), box.cell(i % box.cells())));
  });
  return values;
}

class SceneRun {
 public:
  SceneRun(const Scene& scene, const Mesh& mesh, const std::vector<Solid>& solids)
      : scene_(&scene), mesh_(&mesh), structure_(mesh, scene, solids) {}

  const Structure& structure() const { return structure_; }

  Outcome run(Communicator& communicator, const SolveOptions& options) const {
    Problem problem = build_problem(*scene_, *mesh_, structure_);
    // Rounding leaves fields behind, which never decay.
    const bool is_half = communicator.context().on_gpu() && options.storage == DType::float16;
    problem.decay = scene_->decay.value_or(is_half ? 5e-3 : 1e-4);
    for (Axis& axis : problem.axes) {
      if (is_half) suit_pml_to_float16(axis, problem.dt);
    }
    std::vector<std::vector<Complex>> sources;
    for (const Detector& detector : detectors_of_fields(*scene_)) {
      sources.push_back(source_spectrum(detector, problem, problem.monitors[sources.size()]));
    }
    Outcome outcome{problem.size(), problem.dt / scene_->resolution,
                    solve(communicator, problem, options)};
    check_end(problem, outcome);
    const std::vector<Tensor> recordings = std::move(outcome.solution.recordings);
    if (communicator.rank() > 0) return outcome;
    for (std::size_t m = 0; const Detector& detector : scene_->detectors) {
      Reading& reading = outcome.readings.emplace_back(Reading{detector});
      const Box box = box_of(*mesh_, detector);
      for (int a = 0; a < 3; ++a) {
        for (Index i = 0; i < box.size[a]; ++i) {
          reading.corners[a].push_back((*mesh_)[a].position(box.first[a] + i, false));
        }
      }
      if (detector.kind == Detector::Kind::epsilon) {
        reading.values = epsilons_in(structure_, box);
        continue;
      }
      reading.values = recordings[m];
      interpret(reading, problem.monitors[m], sources[m], outcome);
      ++m;
    }
    for (std::size_t m = recordings.size() - scene_->taps.size(); m < recordings.size(); ++m) {
      divide(outcome.taps.emplace_back(recordings[m]), sources[m]);
    }
    return outcome;
  }

 private:
  void interpret(Reading& reading, const Monitor& monitor, const std::vector<Complex>& source,
                 const Outcome& outcome) const {
    const Detector& detector = reading.detector;
    const Index steps = outcome.solution.status.steps;
    if (detector.wavelengths.empty()) {
      for (Index i = 0; i < monitor.samples_in(steps); ++i) {
        reading.times.push_back(static_cast<double>(monitor.first + i * monitor.every + 1) *
                                outcome.time_step);
      }
      return;
    }
    divide(reading.values, source);
    if (detector.kind != Detector::Kind::flux) return;
    reading.flux = flux_of(std::exchange(reading.values, {}), *mesh_, detector, monitor.box);
  }

  /// A `time` that the scene gives may cut off a faint tail. The default one may cut off nothing,
  /// since a field that rings so long has a spectrum that its peak says nothing of.
  void check_end(const Problem& problem, Outcome& outcome) const {
    constexpr double faint = 0.01;
    const auto is_steady = [](const Emitter& each) {
      return each.waveform.kind == Waveform::Kind::ramp;
    };
    const auto is_spectrum = [](const Monitor& each) { return !each.frequencies.empty(); };
    if (outcome.solution.has_decayed || problem.decay == 0 ||
        std::ranges::any_of(scene_->emitters, is_steady) ||
        std::ranges::none_of(problem.monitors, is_spectrum)) {
      return;
    }
    const double level = outcome.solution.status.level;
    if (!scene_->time || level > std::max(faint, problem.decay)) {
      throw Error(fmt::format(
          "the time ran out with the fields at {:.2g} of their peak, so the spectra would be "
          "wrong; raise \"time\", or set \"decay\" to 0 for the spectra of that time alone",
          level));
    }
    outcome.warnings.push_back(
        fmt::format("The time ran out with the fields at {:.2g} of their peak, so spectra may "
                    "ripple; raise \"time\".",
                    level));
  }

  const Scene* scene_;
  const Mesh* mesh_;
  Structure structure_;
};

}  // namespace

Outcome simulate(Communicator& communicator, const Scene& scene, const SolveOptions& options,
                 bool draws) {
  if (!scene.guides.empty()) {
    throw InputError(
        "it has ports or modes, which the Python package solves for; run it with "
        "`python -m vicinal.fdtd`");
  }
  const Mesh mesh = make_mesh(scene);
  const SceneRun main(scene, mesh, scene.solids);
  Outcome outcome = main.run(communicator, options);
  if (communicator.rank() == 0 && draws) {
    outcome.pictures = draw_pictures(mesh, main.structure(), outcome.readings);
  }

  if (!scene.reference) return outcome;
  Scene fluxes = scene;
  fluxes.taps.clear();
  fluxes.patch = {};
  std::erase_if(fluxes.detectors,
                [](const Detector& each) { return each.kind != Detector::Kind::flux; });
  if (fluxes.detectors.empty()) return outcome;
  const Outcome second = SceneRun(fluxes, mesh, *scene.reference).run(communicator, options);
  for (Reading& reading : outcome.readings) {
    for (const Reading& other : second.readings) {
      if (other.detector.name == reading.detector.relative_to) reading.reference = other.flux;
    }
  }
  for (const std::string& warning : second.warnings) {
    if (std::ranges::count(outcome.warnings, warning) == 0) outcome.warnings.push_back(warning);
  }
  return outcome;
}

}  // namespace vicinal::fdtd
