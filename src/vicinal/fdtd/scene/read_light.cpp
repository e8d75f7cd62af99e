#include "vicinal/fdtd/scene/read_light.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/io/text.hpp"

namespace vicinal::fdtd {
namespace {

using Keys = std::vector<std::string_view>;

constexpr std::array<std::string_view, 3> source_kinds{"dipole", "plane", "mode"};
/// The `detector_names`, and one more.
constexpr std::array<std::string_view, 6> monitor_kinds{"probe", "snapshot", "dft",
                                                        "flux",  "epsilon",  "mode"};

Waveform read_waveform(const Entry& entry, const SceneFiles& files) {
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
      const Tensor array = files.array(values.text());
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

Emitter read_emitter(const Entry& entry, const Vector& domain, const SceneFiles& files) {
  constexpr std::array<std::string_view, 5> common{"kind", "center", "component", "amplitude",
                                                   "waveform"};
  const bool is_plane = entry["kind"].choice(source_kinds) == 1;
  entry.allow(is_plane ? Keys{"normal", "size", "waist"} : Keys{}, common);
  Emitter emitter{.region = read_place(entry, domain),
                  .component = entry["component"].choice(std::span(component_names).first(3)),
                  .waveform = read_waveform(entry["waveform"], files)};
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
std::string read_name(const Entry& entry, const Scene& scene) {
  const std::string name = entry.text();
  const std::string lower = lower_case(name);
  if (name.empty() || name.size() > 100 || name.front() == '-' ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string::npos) {
    entry.fail(
        fmt::format("is {}, which cannot name a file; use letters, digits, _ and -", quote(name)));
  }
  const auto is_same = [&](const auto& other) { return lower_case(other.name) == lower; };
  if (lower.starts_with("structure-") || (lower == "s" && !scene.guides.empty()) ||
      std::ranges::any_of(scene.detectors, is_same) || std::ranges::any_of(scene.guides, is_same)) {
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
  const auto kind = static_cast<Kind>(entry["kind"].choice(monitor_kinds));
  entry.allow(keys.at(static_cast<int>(kind)), common);
  Detector detector{kind, read_name(entry["name"], scene), read_place(entry, scene.size)};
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

Guide read_guide(const Entry& entry, Guide::Role role, const Keys& own_keys, const Scene& scene) {
  constexpr std::array<std::string_view, 6> directions{"+x", "+y", "+z", "-x", "-y", "-z"};
  constexpr std::array<std::string_view, 5> common{"center", "size", "direction", "mode",
                                                   "component"};
  entry.allow(own_keys, common);
  const int direction = entry["direction"].choice(directions);
  Guide guide{.role = role,
              .name = role == Guide::Role::source ? entry.place() : read_name(entry["name"], scene),
              .region = read_place(entry, scene.size),
              .normal = direction % 3,
              .direction = direction < 3 ? 1 : -1};
  if (scene.size[guide.normal] == 0) {
    entry["direction"].fail("is along an axis in which the domain is flat; choose another");
  }
  if (const auto mode = entry.find("mode")) guide.mode = mode->count(0);
  if (const auto component = entry.find("component")) {
    guide.component = component->choice(std::span(component_names).first(3));
    if (guide.component == guide.normal) component->fail("is along the guide; choose another");
  }
  return guide;
}

void read_ports(const Entry& root, Scene& scene) {
  if (const auto sources = root.find("sources")) sources->fail("cannot go with ports; keep one");
  const std::vector<double> wavelengths = root["wavelengths"].series();
  for (const Entry& entry : root["ports"].items()) {
    Guide port = read_guide(entry, Guide::Role::port, {"name", "excite"}, scene);
    if (const auto excite = entry.find("excite")) port.amplitude = excite->truth() ? 1 : 0;
    port.wavelengths = wavelengths;
    scene.guides.push_back(std::move(port));
  }
  if (std::ranges::count(scene.guides, 1, &Guide::amplitude) == 0) {
    root["ports"].fail("has none that is excited; add one");
  }
  scene.emitters.push_back({.amplitude = 0, .waveform = {.wavelengths = wavelengths}});
}

void read_mode_source(const Entry& entry, const SceneFiles& files, Scene& scene) {
  Guide guide = read_guide(entry, Guide::Role::source, {"kind", "amplitude", "waveform"}, scene);
  const Waveform pulse = read_waveform(entry["waveform"], files);
  if (pulse.kind != Waveform::Kind::pulse) entry["waveform"].fail("must be a pulse, for a mode");
  if (const auto amplitude = entry.find("amplitude")) guide.amplitude = amplitude->number();
  guide.wavelengths = pulse.wavelengths;
  scene.guides.push_back(std::move(guide));
  scene.emitters.push_back({.amplitude = 0, .waveform = pulse});
}

void read_sources(const Entry& root, const SceneFiles& files, Scene& scene) {
  if (const auto band = root.find("wavelengths")) band->fail("is for ports, and there are none");
  for (const Entry& entry : root["sources"].items()) {
    if (source_kinds.at(entry["kind"].choice(source_kinds)) == "mode") {
      read_mode_source(entry, files, scene);
      continue;
    }
    scene.emitters.push_back(read_emitter(entry, scene.size, files));
    if (scene.emitters.back().waveform.kind == Waveform::Kind::ramp && !scene.time) {
      entry.fail("never ends; give the scene a \"time\"");
    }
  }
  if (scene.emitters.empty()) root["sources"].fail("is empty; add a source");
}

void read_monitors(const Entry& root, Scene& scene) {
  std::vector<Entry> plain;
  for (const Entry& entry : root.items("monitors")) {
    if (monitor_kinds.at(entry["kind"].choice(monitor_kinds)) == "mode") {
      Guide guide = read_guide(entry, Guide::Role::monitor, {"kind", "name", "wavelengths"}, scene);
      guide.wavelengths = entry["wavelengths"].series();
      scene.guides.push_back(std::move(guide));
    } else {
      scene.detectors.push_back(read_detector(plain.emplace_back(entry), scene));
    }
  }
  for (std::size_t i = 0; i < plain.size(); ++i) {
    if (const auto other = plain[i].find("relative_to")) {
      check_relative(*other, scene.detectors[i], scene);
    }
  }
}

}  // namespace

void read_light(const Entry& root, const SceneFiles& files, Scene& scene) {
  if (root.find("ports")) {
    read_ports(root, scene);
  } else {
    read_sources(root, files, scene);
  }
  read_monitors(root, scene);
}

}  // namespace vicinal::fdtd
