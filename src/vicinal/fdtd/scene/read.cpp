#include "vicinal/fdtd/scene/read.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/fdtd/scene/read_solids.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/io/text_stream.hpp"

namespace vicinal::fdtd {
namespace {

using Keys = std::vector<std::string_view>;

void read_domain(const Entry& root, Scene& scene) {
  scene.size = root["size"].vector(0);
  scene.resolution = root["resolution"].positive();
  if (const auto spacing = root.find("z_spacing")) {
    scene.z_spacing = spacing->series();
    const double height = std::accumulate(scene.z_spacing.begin(), scene.z_spacing.end(), 0.0);
    if (std::abs(height - scene.size[2]) > 1e-6 * height) {
      spacing->fail(fmt::format("adds up to {:.8g}, but the size along z is {:g}; make them agree",
                                height, scene.size[2]));
    }
  }
  if (std::ranges::min(scene.size) < 0 || std::ranges::max(scene.size) == 0) {
    root["size"].fail("must have no negative side, and a positive one");
  }
}

Scene::Edge read_edge(const Entry& entry) {
  constexpr std::array<std::string_view, 4> kinds{"pml", "absorber", "periodic", "conductor"};
  if (entry.json().is_string()) return {static_cast<Boundary>(entry.choice(kinds))};
  Scene::Edge edge{static_cast<Boundary>(entry["kind"].choice(kinds))};
  entry.allow(edge.boundary <= Boundary::absorber ? Keys{"kind", "thickness"} : Keys{"kind"});
  if (const auto thickness = entry.find("thickness")) edge.thickness = thickness->positive();
  return edge;
}

void read_edges(const Entry& entry, Scene& scene) {
  if (entry.json().is_string() || entry.find("kind")) return scene.edges.fill(read_edge(entry));
  entry.allow({}, axis_names);
  for (int a = 0; a < 3; ++a) {
    if (const auto edge = entry.find(axis_names[a])) scene.edges[a] = read_edge(*edge);
  }
}

Waveform read_waveform(const Entry& entry, const ArrayFinder& find_array) {
  constexpr std::array<std::string_view, 3> kinds{"pulse", "ramp", "samples"};
  Waveform waveform{.kind = static_cast<Waveform::Kind>(entry["kind"].choice(kinds))};
  if (waveform.kind == Waveform::Kind::pulse) {
    entry.allow({"kind", "wavelengths"});
    waveform.wavelengths = entry["wavelengths"].series();
  } else if (waveform.kind == Waveform::Kind::ramp) {
    entry.allow({"kind", "wavelength", "periods"});
    waveform.wavelengths = {entry["wavelength"].positive()};
    if (const auto periods = entry.find("periods")) waveform.periods = periods->positive();
  } else {
    entry.allow({"kind", "values", "interval"});
    const Entry values = entry["values"];
    if (values.json().is_string()) {
      const Tensor array = find_array(values.text());
      if (array.rank() != 1) values.fail("must have one axis, not " + to_string(array.shape()));
      waveform.values.assign(array.data<float>(), array.data<float>() + array.size());
    } else {
      for (const Entry& value : values.items()) waveform.values.push_back(value.number());
    }
    if (waveform.values.empty()) values.fail("is empty; give one value or more");
    if (const auto interval = entry.find("interval")) waveform.interval = interval->positive();
  }
  return waveform;
}

Region read_place(const Entry& entry, const Vector& domain) {
  const Region region = read_region(entry, domain);
  for (int a = 0; a < 3; ++a) {
    if (std::abs(region.center[a]) <= domain[a] / 2 * (1 + 1e-9)) continue;
    entry.fail(fmt::format(
        "is at {0} = {1:g}, outside the domain, whose {0} runs from {2:g} to {3:g}; move it",
        axis_names[a], region.center[a], 0 - domain[a] / 2, domain[a] / 2));
  }
  return region;
}

int read_normal(const Entry& entry, const Vector& domain, Region& region) {
  const int normal = entry["normal"].choice(axis_names);
  if (domain[normal] == 0) {
    entry["normal"].fail("is an axis along which the domain is flat; choose another");
  }
  region.size[normal] = 0;
  return normal;
}

Emitter read_emitter(const Entry& entry, const Vector& domain, const ArrayFinder& find_array) {
  constexpr std::array<std::string_view, 2> kinds{"dipole", "plane"};
  constexpr std::array<std::string_view, 5> common{"kind", "center", "component", "amplitude",
                                                   "waveform"};
  const bool is_plane = entry["kind"].choice(kinds) == 1;
  entry.allow(is_plane ? Keys{"normal", "size", "waist"} : Keys{}, common);
  Emitter emitter{.region = read_place(entry, domain),
                  .component = entry["component"].choice(std::span(component_names).first(3)),
                  .waveform = read_waveform(entry["waveform"], find_array)};
  if (const auto amplitude = entry.find("amplitude")) emitter.amplitude = amplitude->number();
  if (const auto waist = entry.find("waist")) emitter.waist = waist->positive();
  if (!is_plane) emitter.region.size = {};
  if (is_plane) emitter.normal = read_normal(entry, domain, emitter.region);
  if (emitter.normal == emitter.component) {
    entry["component"].fail("is along the normal, and would launch no wave; choose another");
  }
  return emitter;
}

/// It will name files, also where their case is ignored.
std::string read_name(const Entry& entry, const std::vector<Detector>& others) {
  const std::string name = entry.text();
  const std::string lower = lower_case(name);
  if (name.empty() || name.size() > 100 || name.front() == '-' ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
    entry.fail(
        fmt::format("is {}, which cannot name a file; use letters, digits, _ and -", quote(name)));
  }
  const auto is_same = [&](const Detector& other) { return lower_case(other.name) == lower; };
  if (lower.starts_with("structure-") || std::ranges::any_of(others, is_same)) {
    entry.fail(fmt::format("is {}, which is taken; choose another", quote(name)));
  }
  return name;
}

std::vector<double> read_times(const Entry& entry) {
  std::vector<double> times = entry.series();
  for (std::size_t i = 1; i < times.size(); ++i) {
    const double gap = times[i] - times[i - 1];
    if (gap > 0 && std::abs(gap - (times[1] - times[0])) < 1e-6 * gap) continue;
    entry.fail("must rise evenly; use several monitors for other times");
  }
  return times;
}

Detector read_detector(const Entry& entry, const Scene& scene) {
  using Kind = Detector::Kind;
  constexpr std::array<std::string_view, 3> common{"kind", "name", "center"};
  const std::array<Keys, 5> keys{{{"components", "every"},
                                  {"size", "components", "times"},
                                  {"size", "components", "wavelengths", "every"},
                                  {"size", "normal", "wavelengths", "every", "relative_to"},
                                  {"size"}}};
  const auto kind = static_cast<Kind>(entry["kind"].choice(detector_names));
  entry.allow(keys.at(static_cast<int>(kind)), common);
  Detector detector{kind, read_name(entry["name"], scene.detectors), read_place(entry, scene.size)};
  for (const Entry& component : entry.items("components")) {
    const int chosen = component.choice(component_names);
    if (std::ranges::count(detector.components, chosen) > 0) {
      component.fail("is given twice; keep one");
    }
    detector.components.push_back(chosen);
  }
  if (detector.components.empty()) detector.components = {0, 1, 2};
  if (const auto every = entry.find("every")) detector.every = every->count();
  if (kind == Kind::probe) detector.region.size = {};
  if (kind == Kind::snapshot) detector.times = read_times(entry["times"]);
  if (kind == Kind::dft || kind == Kind::flux) detector.wavelengths = entry["wavelengths"].series();
  if (kind == Kind::flux) detector.normal = read_normal(entry, scene.size, detector.region);
  const auto other = entry.find("relative_to");
  detector.relative_to = other ? other->text() : detector.name;
  return detector;
}

void check_relative(const Entry& entry, const Detector& flux, const Scene& scene) {
  const auto other = std::ranges::find(scene.detectors, flux.relative_to, &Detector::name);
  if (!scene.reference) entry.fail("needs a second run; give the scene a \"reference\"");
  if (other == scene.detectors.end() || other->kind != flux.kind ||
      other->wavelengths != flux.wavelengths) {
    entry.fail("must name a flux monitor with the same wavelengths");
  }
}

}  // namespace

Scene parse_scene(std::string_view json, const ArrayFinder& find_array) {
  const nlohmann::json parsed = parse_scene_text(json);
  const Entry root(parsed, "");
  root.allow({"size", "resolution", "z_spacing", "boundaries", "background", "shapes", "reference",
              "sources", "monitors", "time", "time_step", "decay"});
  Scene scene;
  read_domain(root, scene);
  if (const auto edges = root.find("boundaries")) read_edges(*edges, scene);
  if (const auto background = root.find("background")) {
    background->allow({}, material_keys);
    scene.background = read_material(*background);
  }
  scene.solids = read_solids(root.items("shapes"), scene.size, find_array);
  if (root.find("reference")) {
    scene.reference = read_solids(root.items("reference"), scene.size, find_array);
  }
  if (const auto time = root.find("time")) scene.time = time->positive();
  if (const auto step = root.find("time_step")) scene.time_step = step->positive();
  if (const auto decay = root.find("decay")) {
    scene.decay = decay->not_negative();
    if (scene.decay >= 1) decay->fail("is a share of the peak, and must be below 1");
  }
  for (const Entry& entry : root["sources"].items()) {
    scene.emitters.push_back(read_emitter(entry, scene.size, find_array));
    if (scene.emitters.back().waveform.kind == Waveform::Kind::ramp && !scene.time) {
      entry.fail("never ends; give the scene a \"time\"");
    }
  }
  if (scene.emitters.empty()) root["sources"].fail("is empty; add a source");
  const std::vector<Entry> monitors = root.items("monitors");
  for (const Entry& entry : monitors) scene.detectors.push_back(read_detector(entry, scene));
  for (std::size_t i = 0; i < monitors.size(); ++i) {
    if (const auto other = monitors[i].find("relative_to")) {
      check_relative(*other, scene.detectors[i], scene);
    }
  }
  return scene;
}

Scene read_scene(const Path& path, std::vector<Path>& files) {
  TextStream stream(files.emplace_back(path));
  const TextBlock text = stream.peek(Index{64} << 20);
  if (!stream.is_all(text)) fail_in(path, "a scene may have 64 MiB; keep arrays in .npy files");
  try {
    return parse_scene(text.text, [&](const std::string& name) {
      return NpyFile(files.emplace_back(path.parent_path() / name)).read(DType::float32);
    });
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
}

}  // namespace vicinal::fdtd
