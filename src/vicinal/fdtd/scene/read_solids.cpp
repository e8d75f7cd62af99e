#include "vicinal/fdtd/scene/read_solids.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace vicinal::fdtd {
namespace {

double height_of(const Entry& entry) {
  const auto height = entry.find("height");
  return height ? height->positive() : endless;
}

void read_round(const Entry& entry, Solid& solid) {
  solid.bounds.size.fill(2 * entry["radius"].positive());
  if (const auto center = entry.find("center")) solid.bounds.center = center->vector(0);
  if (const auto axis = entry.find("axis")) solid.axis = axis->choice(axis_names);
  if (solid.kind == Solid::Kind::cylinder) solid.bounds.size[solid.axis] = height_of(entry);
}

/// Of a polygon that has its vertices.
void read_prism(const Entry& entry, Solid& solid) {
  for (int a = 0; a < 2; ++a) {
    const auto [low, high] =
        std::ranges::minmax(solid.vertices, {}, [a](auto at) { return at[a]; });
    solid.bounds.center[a] = (low[a] + high[a]) / 2;
    solid.bounds.size[a] = high[a] - low[a];
  }
  if (const auto z = entry.find("z")) solid.bounds.center[2] = z->number();
  solid.bounds.size[2] = height_of(entry);
}

void read_polygon(const Entry& entry, Solid& solid) {
  for (const Entry& vertex : entry["vertices"].items()) {
    const std::vector<Entry> parts = vertex.items();
    if (parts.size() != 2) vertex.fail("must be [x, y]");
    solid.vertices.push_back({parts[0].number(), parts[1].number()});
  }
  if (solid.vertices.size() < 3) entry["vertices"].fail("must be three points or more");
  read_prism(entry, solid);
}

/// A number alone has the data type 0.
std::array<Index, 2> read_layer_number(const Entry& entry) {
  const std::vector<Entry> parts = entry.json().is_array() ? entry.items() : std::vector{entry};
  if (parts.empty() || parts.size() > 2) entry.fail("must be [layer, data type]");
  return {parts[0].count(0), parts.size() == 2 ? parts[1].count(0) : 0};
}

void read_layout(const Entry& entry, const SceneFiles& files, MaterialReader& materials,
                 std::vector<Solid>& solids) {
  entry.allow({"kind", "file", "cell", "origin", "layers"});
  if (!files.layer) {
    entry.fail(
        "is a layout, which the Python package reads; run the scene with "
        "`python -m vicinal.fdtd`");
  }
  const auto cell = entry.find("cell");
  const auto given = entry.find("origin");
  const Vector origin = given ? given->vector(0) : Vector();
  if (entry["layers"].items().empty()) entry["layers"].fail("is empty; add a layer");
  for (const Entry& layer : entry["layers"].items()) {
    layer.allow({"layer", "z", "height"}, material_keys);
    const Material material = materials.read(layer);
    for (auto& vertices : files.layer(entry["file"].text(), cell ? cell->text() : "",
                                      read_layer_number(layer["layer"]))) {
      for (auto& vertex : vertices) vertex = {vertex[0] - origin[0], vertex[1] - origin[1]};
      solids.push_back(
          {.kind = Solid::Kind::polygon, .vertices = std::move(vertices), .material = material});
      read_prism(layer, solids.back());
      solids.back().bounds.center[2] -= origin[2];
    }
  }
}

void read_epsilons(const Entry& entry, const Vector& domain, const SceneFiles& files,
                   Solid& solid) {
  const Entry name = entry["epsilon"];
  const Tensor values = files.array(name.text());
  Shape shape = values.shape();
  if (shape.size() < 2 || shape.size() > 3 || values.size() == 0) {
    name.fail(fmt::format("has the shape {}, but must be [x, y, z] or [x, y]", to_string(shape)));
  }
  shape.resize(3, 1);
  solid.epsilons = values.reshape(shape);
  solid.material.epsilon = endless;
  for (const float value : values.span<const float>()) {
    if (!(value > 0) || std::isinf(value)) {
      name.fail(fmt::format("holds {}, but epsilon must be positive and finite", value));
    }
    solid.material.epsilon = std::min<double>(solid.material.epsilon, value);
  }
  if (const auto given = entry.find("conductivity")) {
    solid.material.conductivity = given->not_negative();
  }
  for (int a = 0; a < 3; ++a) {
    if (std::isinf(solid.bounds.size[a]) && domain[a] > 0) solid.bounds.size[a] = domain[a];
  }
}

Solid read_solid(const Entry& entry, Solid::Kind kind, const Vector& domain,
                 const SceneFiles& files, MaterialReader& materials) {
  using Kind = Solid::Kind;
  Solid solid{.kind = kind};
  const std::array<std::vector<std::string_view>, 5> keys{{
      {"kind", "center", "size"},
      {"kind", "center", "radius", "height", "axis"},
      {"kind", "center", "radius"},
      {"kind", "vertices", "z", "height"},
      {"kind", "center", "size"},
  }};
  entry.allow(keys.at(static_cast<int>(solid.kind)),
              std::span(material_keys).subspan(solid.kind == Kind::array ? 5 : 0));
  if (solid.kind == Kind::polygon) {
    read_polygon(entry, solid);
  } else if (solid.kind == Kind::cylinder || solid.kind == Kind::sphere) {
    read_round(entry, solid);
  } else {
    solid.bounds = read_region(entry, domain);
    if (std::ranges::min(solid.bounds.size) == 0) {
      entry["size"].fail("has a side of 0; make it positive");
    }
  }
  if (solid.kind == Kind::array) {
    read_epsilons(entry, domain, files, solid);
  } else {
    solid.material = materials.read(entry);
  }
  return solid;
}

}  // namespace

Region read_region(const Entry& entry, const Vector& domain) {
  Region region;
  if (const auto center = entry.find("center")) region.center = center->vector(0);
  if (const auto size = entry.find("size")) {
    region.size = size->vector(endless);
    if (std::ranges::min(region.size) < 0) size->fail("has a negative side; make it positive");
  }
  for (int a = 0; a < 3; ++a) {
    if (domain[a] == 0) region.size[a] = endless;
  }
  return region;
}

std::vector<Solid> read_solids(const std::vector<Entry>& entries, const Vector& domain,
                               const SceneFiles& files, MaterialReader& materials) {
  constexpr std::array<std::string_view, 6> kinds{"box",     "cylinder", "sphere",
                                                  "polygon", "array",    "gds"};
  std::vector<Solid> solids;
  for (const Entry& entry : entries) {
    const int kind = entry["kind"].choice(kinds);
    if (kinds.at(kind) == "gds") {
      read_layout(entry, files, materials, solids);
    } else {
      solids.push_back(read_solid(entry, static_cast<Solid::Kind>(kind), domain, files, materials));
    }
  }
  return solids;
}

}  // namespace vicinal::fdtd
