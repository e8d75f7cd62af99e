// Scenes, with what the package needs to put currents and taps in the place of their modes.
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/native/grid_run.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/fdtd/responses.hpp"
#include "vicinal/fdtd/scene/build.hpp"
#include "vicinal/fdtd/scene/materials.hpp"
#include "vicinal/fdtd/scene/read.hpp"
#include "vicinal/fdtd/scene/results.hpp"
#include "vicinal/io/chart.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal::python {
namespace {

using fdtd::Cell;
using fdtd::Scene;
using LayerReader = decltype(fdtd::SceneFiles::layer);
using Numbers = std::vector<double>;

/// Complex, as [frequency, component, x, y, z, 2].
Tensor permittivities(const Scene& scene, const Cell& first, const Cell& size,
                      const Numbers& omegas) {
  const fdtd::Mesh mesh = make_mesh(scene);
  const fdtd::Structure structure(mesh, scene, scene.solids);
  const fdtd::Box box{first, size};
  Tensor values =
      Tensor::host(DType::float64, {std::ssize(omegas), 3, size[0], size[1], size[2], 2});
  auto* out = reinterpret_cast<std::complex<double>*>(values.data<double>());
  parallel_for(3 * box.cells(), 1 << 10, [&](Index i) {
    const auto material =
        structure.at(static_cast<int>(i / box.cells()), box.cell(i % box.cells()));
    for (Index f = 0; f < std::ssize(omegas); ++f) {
      out[3 * f * box.cells() + i] = permittivity(material, scene.poles, omegas[f]);
    }
  });
  return values;
}

/// The name, first cell, size, components and wavelengths of each DFT monitor.
auto spectra_in(const Scene& scene) {
  std::vector<std::tuple<std::string, Cell, Cell, std::vector<int>, Numbers>> all;
  const fdtd::Mesh mesh = make_mesh(scene);
  for (const fdtd::Detector& each : scene.detectors) {
    if (each.kind != fdtd::Detector::Kind::dft) continue;
    const fdtd::Box box = box_of(mesh, each);
    all.emplace_back(each.name, box.first, box.size, each.components, each.wavelengths);
  }
  return all;
}

/// Its transpose: the same structure with the opposite Bloch phases, and with a pulse of no
/// amplitude in the place of all its light.
Scene adjoint_of(Scene scene, const Numbers& wavelengths, double more_time) {
  for (Scene::Edge& edge : scene.edges) edge.wavevector = -edge.wavevector;
  scene.emitters = {{.amplitude = 0, .waveform = {.wavelengths = wavelengths}}};
  if (scene.time) *scene.time += more_time;
  return scene;
}

fdtd::Outcome run_scene(Scene scene, std::vector<fdtd::Current> currents,
                        std::vector<fdtd::Tap> taps, bool has_monitors, bool draws,
                        const GridRun& run) {
  scene.guides.clear();
  scene.currents = std::move(currents);
  scene.taps = std::move(taps);
  if (!has_monitors) scene.detectors.clear();
  fdtd::Outcome outcome;
  on_grid_ranks(run, [&](Communicator& communicator, const fdtd::SolveOptions& options) {
    fdtd::Outcome mine = simulate(communicator, scene, options, draws);
    if (communicator.rank() == 0) outcome = std::move(mine);
  });
  return outcome;
}

/// Each chart is a title, and named curves over the wavelengths.
using Spectra = std::vector<std::pair<std::string, std::vector<std::pair<std::string, Numbers>>>>;

std::string draw_spectra(const Numbers& wavelengths, const Spectra& spectra) {
  std::vector<Chart> charts;
  for (const auto& [title, curves] : spectra) {
    charts.push_back({.title = title, .x_name = "wavelength, µm", .counts = false});
    for (const auto& [name, values] : curves) {
      Curve& curve = charts.back().curves.emplace_back(Curve{name});
      for (std::size_t i = 0; i < values.size(); ++i) {
        curve.points.push_back({wavelengths.at(i), values[i]});
      }
    }
  }
  return draw_charts(charts);
}

void bind_scene_parts(nb::module_& module) {
  using fdtd::Guide;
  nb::class_<fdtd::Ruler>(module, "Ruler")
      .def_prop_ro("edges", &fdtd::Ruler::edges)
      .def("reach", &fdtd::Ruler::reach)
      .def_prop_ro("layer", &fdtd::Ruler::layer)
      .def_prop_ro("wavevector", &fdtd::Ruler::wavevector)
      .def_prop_ro("is_flat", &fdtd::Ruler::is_flat)
      .def_prop_ro("is_periodic", &fdtd::Ruler::is_periodic)
      .def_prop_ro("has_walls", [](const fdtd::Ruler& self) {
        return self.boundary() == fdtd::Boundary::conductor;
      });
  nb::class_<Guide>(module, "Guide")
      .def_prop_ro("role",
                   [](const Guide& self) {
                     return std::array{"port", "source", "monitor"}.at(static_cast<int>(self.role));
                   })
      .def_prop_ro("center", [](const Guide& self) { return self.region.center; })
      .def_prop_ro("size", [](const Guide& self) { return self.region.size; })
      .def_ro("name", &Guide::name)
      .def_ro("normal", &Guide::normal)
      .def_ro("direction", &Guide::direction)
      .def_ro("mode", &Guide::mode)
      .def_ro("component", &Guide::component)
      .def_ro("amplitude", &Guide::amplitude)
      .def_ro("wavelengths", &Guide::wavelengths);
  nb::class_<fdtd::Current>(module, "Current")
      .def("__init__", [](fdtd::Current* self, int component, const Cell& first,
                          const Tensor& densities, const Tensor& waveform, bool is_projected) {
        const auto values = waveform.span<const float>();
        new (self) fdtd::Current{
            component, first, densities, {values.begin(), values.end()}, is_projected};
      });
  nb::class_<fdtd::Tap>(module, "Tap")
      .def("__init__",
           [](fdtd::Tap* self, const Cell& first, const Cell& size, const Numbers& wavelengths) {
             new (self) fdtd::Tap{{first, size}, wavelengths};
           });
}

void bind_outcome(nb::module_& module) {
  using fdtd::Outcome;
  nb::class_<Outcome>(module, "Outcome")
      .def_ro("taps", &Outcome::taps)
      .def_rw("texts", &Outcome::texts)
      .def_rw("notes", &Outcome::notes)
      .def_rw("warnings", &Outcome::warnings)
      .def("summary", fdtd::summarize)
      .def("values", [](const Outcome& self, Index i) { return self.readings.at(i).values; })
      .def("times",
           [](const Outcome& self, Index i) { return Tensor::of(self.readings.at(i).times); })
      .def(
          "save", [](const Outcome& self, const Path& folder) { write_results(folder, self); },
          nb::call_guard<nb::gil_scoped_release>());
  module.def("check_results_folder", fdtd::check_results_folder);
  module.def("draw_spectra", draw_spectra);
}

}  // namespace

void bind_scenes(nb::module_& module) {
  bind_scene_parts(module);
  bind_outcome(module);
  nb::class_<Scene>(module, "Scene")
      .def_ro("guides", &Scene::guides)
      .def("mesh", fdtd::make_mesh)
      .def("time_step", [](const Scene& self) { return time_step_of(self, make_mesh(self)); })
      .def("spectra", spectra_in)
      .def("permittivities", permittivities)
      .def(
          "with_patch",
          [](Scene scene, const fdtd::Vector& center, const fdtd::Vector& size, const Cell& first) {
            scene.patch = {{center, size}, first, {}, std::make_shared<fdtd::PatchCache>()};
            return scene;
          })
      .def("patched",
           [](Scene scene, const Tensor& added) {
             scene.patch.added = added;
             return scene;
           })
      .def("adjoint", adjoint_of)
      .def("run", run_scene);
  module.def("read_scene", [](const Path& path, const LayerReader& read_layer) {
    std::vector<Path> read;
    Scene scene = fdtd::read_scene(path, read, read_layer);
    return std::pair(std::move(scene), read);
  });
  module.def("parse_scene", [](const std::string& json, const std::map<std::string, Tensor>& arrays,
                               const LayerReader& read_layer) {
    const auto find_array = [&](const std::string& name) {
      return arrays.contains(name) ? arrays.at(name) : NpyFile(name).read(DType::float32);
    };
    return fdtd::parse_scene(json, {find_array, read_layer});
  });
  module.def("pulse", [](const Numbers& wavelengths, double dt) {
    return Tensor::of(fdtd::sample_waveform({.wavelengths = wavelengths}, dt, Index{1} << 30));
  });
}

}  // namespace vicinal::python
