#include "vicinal/fdtd/scene/read.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/fdtd/scene/read_light.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/io/text_stream.hpp"

namespace vicinal::fdtd {
namespace {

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
  constexpr std::array<std::string_view, 5> kinds{"pml", "absorber", "periodic", "conductor",
                                                  "bloch"};
  const bool is_word = entry.json().is_string();
  const int kind = (is_word ? entry : entry["kind"]).choice(kinds);
  if (kinds.at(kind) == "bloch") {
    if (is_word) entry.fail("needs its wavevector; give {\"kind\": \"bloch\", \"k\": ...}");
    entry.allow({"kind", "k"});
    return {.boundary = Boundary::periodic, .wavevector = entry["k"].number()};
  }
  Scene::Edge edge{static_cast<Boundary>(kind)};
  if (is_word) return edge;
  std::vector<std::string_view> keys{"kind"};
  if (edge.boundary <= Boundary::absorber) keys.emplace_back("thickness");
  entry.allow(keys);
  if (const auto thickness = entry.find("thickness")) edge.thickness = thickness->positive();
  return edge;
}

void read_edges(const Entry& entry, Scene& scene) {
  const bool is_for_all = entry.json().is_string() || entry.find("kind");
  if (!is_for_all) entry.allow({}, axis_names);
  for (int a = 0; a < 3; ++a) {
    const auto edge = is_for_all ? entry : entry.find(axis_names[a]);
    if (!edge) continue;
    scene.edges[a] = read_edge(*edge);
    if (scene.size[a] > 0) continue;
    if (scene.edges[a].wavevector != 0 && !is_for_all) {
      edge->fail("is a Bloch boundary on a flat axis; give that axis a size of two cells");
    }
    scene.edges[a].wavevector = 0;
  }
}

void read_mirrors(const Entry& entry, Scene& scene) {
  constexpr std::array<std::string_view, 2> kinds{"pec", "pmc"};
  entry.allow({}, axis_names);
  for (int a = 0; a < 3; ++a) {
    const auto mirror = entry.find(axis_names[a]);
    if (!mirror) continue;
    if (scene.size[a] == 0 || scene.edges[a].wavevector != 0) {
      mirror->fail("is on an axis that is flat or has a Bloch phase; leave it out");
    }
    scene.edges[a].mirror = static_cast<Mirror>(1 + mirror->choice(kinds));
  }
}

}  // namespace

Scene parse_scene(std::string_view json, const SceneFiles& files) {
  const nlohmann::json parsed = parse_scene_text(json);
  const Entry root(parsed, "");
  root.allow({"size", "resolution", "z_spacing", "boundaries", "mirrors", "background", "shapes",
              "reference", "sources", "ports", "wavelengths", "monitors", "time", "time_step",
              "decay"});
  Scene scene;
  read_domain(root, scene);
  if (const auto edges = root.find("boundaries")) read_edges(*edges, scene);
  if (const auto mirrors = root.find("mirrors")) read_mirrors(*mirrors, scene);
  MaterialReader materials(scene.poles);
  if (const auto background = root.find("background")) {
    background->allow({}, material_keys);
    scene.background = materials.read(*background);
  }
  scene.solids = read_solids(root.items("shapes"), scene.size, files, materials);
  if (root.find("reference")) {
    scene.reference = read_solids(root.items("reference"), scene.size, files, materials);
  }
  if (const auto time = root.find("time")) scene.time = time->positive();
  if (const auto step = root.find("time_step")) scene.time_step = step->positive();
  if (const auto decay = root.find("decay")) {
    scene.decay = decay->not_negative();
    if (scene.decay >= 1) decay->fail("is a share of the peak, and must be below 1");
  }
  read_light(root, files, scene);
  if (const std::vector<double>& band = scene.emitters.front().waveform.wavelengths;
      !band.empty()) {
    scene.omega = std::numbers::pi * (1 / std::ranges::min(band) + 1 / std::ranges::max(band));
  }
  for (const Emitter& each : scene.emitters) materials.require_known_at(each.waveform.wavelengths);
  for (const Detector& each : scene.detectors) materials.require_known_at(each.wavelengths);
  return scene;
}

Scene read_scene(const Path& path, std::vector<Path>& read,
                 const decltype(SceneFiles::layer)& read_layer) {
  TextStream stream(read.emplace_back(path));
  const TextBlock text = stream.peek(Index{64} << 20);
  if (!stream.is_all(text)) fail_in(path, "a scene may have 64 MiB; keep arrays in .npy files");
  const auto beside = [&](const Path& name) {
    return read.emplace_back(path.parent_path() / name);
  };
  SceneFiles files{
      [&](const std::string& name) { return NpyFile(beside(name)).read(DType::float32); }};
  if (read_layer) {
    files.layer = [&](const Path& file, const std::string& cell, std::array<Index, 2> layer) {
      return read_layer(beside(file), cell, layer);
    };
  }
  try {
    return parse_scene(text.text, files);
  } catch (const InputError& error) {
    fail_in(path, error.what());
  }
}

}  // namespace vicinal::fdtd
