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

void read_polygon(const Entry& entry, Solid& solid) {
  for (const Entry& vertex : entry["vertices"].items()) {
    const std::vector<Entry> parts = vertex.items();
    if (parts.size() != 2) vertex.fail("must be [x, y]");
    solid.vertices.push_back({parts[0].number(), parts[1].number()});
  }
  if (solid.vertices.size() < 3) entry["vertices"].fail("must be three points or more");
  for (int a = 0; a < 2; ++a) {
    const auto [low, high] =
        std::ranges::minmax(solid.vertices, {}, [a](auto at) { return at[a]; });
    solid.bounds.center[a] = (low[a] + high[a]) / 2;
    solid.bounds.size[a] = high[a] - low[a];
  }
  if (const auto z = entry.find("z")) solid.bounds.center[2] = z->number();
  solid.bounds.size[2] = height_of(entry);
}

void read_epsilons(const Entry& entry, const Vector& domain, const ArrayFinder& find_array,
                   Solid& solid) {
  const Entry name = entry["epsilon"];
  const Tensor values = find_array(name.text());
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

Solid read_solid(const Entry& entry, const Vector& domain, const ArrayFinder& find_array) {
  using Kind = Solid::Kind;
  constexpr std::array<std::string_view, 5> kinds{"box", "cylinder", "sphere", "polygon", "array"};
  Solid solid{.kind = static_cast<Kind>(entry["kind"].choice(kinds))};
  const std::array<std::vector<std::string_view>, 5> keys{{
      {"kind", "center", "size"},
      {"kind", "center", "radius", "height", "axis"},
      {"kind", "center", "radius"},
      {"kind", "vertices", "z", "height"},
      {"kind", "center", "size"},
  }};
  entry.allow(keys.at(static_cast<int>(solid.kind)),
              std::span(material_keys).subspan(solid.kind == Kind::array ? 1 : 0));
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
    read_epsilons(entry, domain, find_array, solid);
  } else {
    solid.material = read_material(entry);
  }
  return solid;
}

}  // namespace

Material read_material(const Entry& entry) {
  const auto index = entry.find("index");
  const auto epsilon = entry.find("epsilon");
  if (index.has_value() == epsilon.has_value()) entry.fail("needs either \"index\" or \"epsilon\"");
  Material material;
  if (index) material.epsilon = index->positive() * index->positive();
  if (epsilon) material.epsilon = epsilon->positive();
  if (const auto given = entry.find("conductivity")) material.conductivity = given->not_negative();
  return material;
}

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
                               const ArrayFinder& find_array) {
  std::vector<Solid> solids;
  solids.reserve(entries.size());
  for (const Entry& entry : entries) solids.push_back(read_solid(entry, domain, find_array));
  return solids;
}

}  // namespace vicinal::fdtd
