#include "vicinal/fdtd/scene/structure.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/core/parallel.hpp"
#include "vicinal/fdtd/scene/materials.hpp"
#include "vicinal/fdtd/scene/outline.hpp"

namespace vicinal::fdtd {
namespace {

/// Along each axis of a cell that an interface cuts. Within a part, the interface counts as flat.
constexpr int parts_per_axis = 4;

constexpr Index most_bins_per_axis = 48;

Index bin_of(const Ruler& ruler, Index bins, double position) {
  if (ruler.is_flat()) return 0;
  const auto count = static_cast<double>(bins);
  return static_cast<Index>(std::clamp((position / ruler.size() + 0.5) * count, 0.0, count - 1));
}

/// Where a stretch takes its material from.
double brought_inside(const Ruler& ruler, double center, double size) {
  if (ruler.is_periodic()) return center < -ruler.size() / 2 ? center + ruler.size() : center;
  const double most = std::max(ruler.size() - size, 0.0) / 2;
  return std::clamp(center, -most, most);
}

Region brought_inside(const Mesh& mesh, Region part) {
  for (int a = 0; a < 3; ++a) {
    part.center[a] = brought_inside(mesh[a], part.center[a], part.size[a]);
  }
  return part;
}

double widest_cell(const Ruler& ruler) {
  double widest = 0;
  for (Index cell = 0; cell < ruler.cells(); ++cell) {
    const auto [low, high] = ruler.reach(cell, true);
    widest = std::max(widest, high - low);
  }
  return widest;
}

double length_of(const Vector& v) {
  return std::sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
}

/// To the surface, and negative inside. Outside an edge it is less than the true distance.
double distance_to(const Solid& solid, const Vector& point, double far_enough = endless) {
  Vector from_center;
  double distance = -endless;
  for (int a = 0; a < 3; ++a) {
    from_center[a] = point[a] - solid.bounds.center[a];
    distance = std::max(distance, std::abs(from_center[a]) - solid.bounds.size[a] / 2);
  }
  if (distance > far_enough) return distance;
  if (solid.kind == Solid::Kind::polygon) {
    return std::max(distance, solid.outline->distance_to(point[0], point[1]));
  }
  if (solid.kind == Solid::Kind::cylinder) {
    from_center[solid.axis] = 0;
  } else if (solid.kind != Solid::Kind::sphere) {
    return distance;
  }
  return std::max(distance, length_of(from_center) - solid.bounds.size[(solid.axis + 1) % 3] / 2);
}

/// From a box out to a cell's near side, or with -1 to its far side, along the axis where that is
/// most.
double gap_between(const Region& box, const Region& cell, int side) {
  double gap = -endless;
  for (int a = 0; a < 3; ++a) {
    gap = std::max(
        gap, std::abs(cell.center[a] - box.center[a]) - (box.size[a] + side * cell.size[a]) / 2);
  }
  return gap;
}

/// Of an array, the nearest to a point.
Cell element_at(const Solid& solid, const Vector& point) {
  Cell element;
  for (int a = 0; a < 3; ++a) {
    const auto count = static_cast<double>(solid.epsilons.shape()[a]);
    const double fraction = (point[a] - solid.bounds.center[a]) / solid.bounds.size[a] + 0.5;
    element[a] = static_cast<Index>(std::clamp(fraction * count, 0.0, count - 1));
  }
  return element;
}

float epsilon_of(const Solid& solid, const Cell& element) {
  const Shape& shape = solid.epsilons.shape();
  return solid.epsilons.data<float>()[Box{.size = {shape[0], shape[1], shape[2]}}.place(element)];
}

Material material_at(const Solid& solid, const Vector& point) {
  if (!solid.epsilons) return solid.material;
  return {epsilon_of(solid, element_at(solid, point)), solid.material.conductivity};
}

/// Whether a solid is of one material throughout a region that lies within it.
bool is_even(const Solid& solid, const Region& region) {
  if (!solid.epsilons) return true;
  const auto corner = [&](double side) {
    Vector point = region.center;
    for (int a = 0; a < 3; ++a) point[a] += side * region.size[a] / 2;
    return element_at(solid, point);
  };
  Box elements{corner(-1), corner(1)};
  for (int a = 0; a < 3; ++a) elements.size[a] += 1 - elements.first[a];
  const float first = epsilon_of(solid, elements.first);
  for (Index i = 1; i < elements.cells(); ++i) {
    if (epsilon_of(solid, elements.cell(i)) != first) return false;
  }
  return true;
}

Solid moved(Solid solid, int axis, double by) {
  solid.bounds.center[axis] += by;
  if (axis == 2) return solid;
  for (auto& vertex : solid.vertices) vertex[axis] += by;
  return solid;
}

/// What crosses a periodic end comes in again at the other, beneath the solid itself.
std::vector<Solid> wrapped(const Mesh& mesh, std::vector<Solid> solids) {
  for (int a = 0; a < 3; ++a) {
    if (!mesh[a].is_periodic() || mesh[a].is_flat()) continue;
    const double period = mesh[a].size();
    std::vector<Solid> all;
    for (const Solid& solid : solids) {
      const auto crosses = [&](double end) {
        return std::abs(end - solid.bounds.center[a]) < solid.bounds.size[a] / 2 - 1e-9 * period;
      };
      const bool is_prism = solid.kind == Solid::Kind::box || solid.kind == Solid::Kind::array ||
                            (solid.kind != Solid::Kind::sphere && a == solid.axis);
      const bool fills = is_prism && crosses(-period / 2) && crosses(period / 2);
      for (const double side : {-1, 1}) {
        if (!fills && crosses(side * period / 2)) all.push_back(moved(solid, a, -side * period));
      }
      all.push_back(solid);
    }
    solids = std::move(all);
  }
  return solids;
}

std::vector<Solid> with_hole(std::vector<Solid> solids, const Patch& patch) {
  if (patch.added) solids.push_back({.bounds = patch.region, .material = {.epsilon = 0}});
  return solids;
}

struct Cover {
  double fraction;
  Vector rise = {};  ///< of the distance, across the part
};

Cover cover_of(const Solid& solid, const Region& part) {
  const double radius = length_of(part.size) / 2;
  const double distance = distance_to(solid, part.center, radius);
  if (std::abs(distance) >= radius) return {distance < 0 ? 1.0 : 0.0};
  Vector rise{};
  for (int a = 0; a < 3; ++a) {
    Vector beside = part.center;
    beside[a] += 1e-3 * part.size[a];
    rise[a] = 1e3 * (distance_to(solid, beside) - distance);
  }
  return {std::clamp(0.5 - distance / std::max(length_of(rise), 1e-12), 0.0, 1.0), rise};
}

}  // namespace

struct Structure::Blend {
  double epsilon = 0;  ///< in the middle of the band, like its inverse
  double inverse = 0;
  Material mean{.epsilon = 0};
  bool has_metal = false;
  bool has_hole = false;

  void add(const Material& material, double in_band, double fraction) {
    if (fraction < 1e-9) return;
    epsilon += fraction * in_band;
    inverse += fraction / in_band;
    mean.epsilon += fraction * material.epsilon;
    mean.conductivity += fraction * material.conductivity;
    for (std::size_t p = 0; p < most_poles; ++p) {
      mean.strengths[p] += static_cast<float>(fraction) * material.strengths[p];
    }
    has_hole |= material.epsilon == 0;
    has_metal |= !(in_band >= std::min(material.epsilon, 1.0));
  }
};

Structure::Structure(const Mesh& mesh, const Scene& scene, const std::vector<Solid>& solids)
    : mesh_(&mesh), scene_(&scene), solids_(wrapped(mesh, with_hole(solids, scene.patch))) {
  Vector widest;
  for (int a = 0; a < 3; ++a) {
    widest[a] = widest_cell(mesh[a]);
    bins_.size[a] = std::clamp<Index>(mesh[a].cells() / 8, 1, most_bins_per_axis);
    samples_[a].resize(mesh[a].cells());
    for (Index i = 0; i < 2 * mesh[a].cells(); ++i) {
      const auto [low, high] = mesh[a].reach(i / 2, i % 2 == 1);
      const double inside = brought_inside(mesh[a], (low + high) / 2, high - low);
      samples_[a][i / 2][i % 2] = {(low + high) / 2, high - low, inside,
                                   bin_of(mesh[a], bins_.size[a], inside),
                                   i == 0 && mesh[a].is_periodic() && !mesh[a].is_flat()};
    }
  }
  nearby_.resize(bins_.cells());
  const double margin = length_of(widest);
  for (auto solid = solids_.rbegin(); solid != solids_.rend(); ++solid) {
    if (!solid->vertices.empty()) {
      solid->outline = std::make_shared<Outline>(solid->vertices, margin);
    }
    Box covered;
    for (int a = 0; a < 3; ++a) {
      const double center = solid->bounds.center[a];
      const double reach = solid->bounds.size[a] / 2 + margin;
      // A periodic axis's first cell reaches round to the other end.
      const bool wraps = mesh[a].is_periodic() && center + reach > mesh[a].size() / 2;
      covered.first[a] = wraps ? 0 : bin_of(mesh[a], bins_.size[a], center - reach);
      covered.size[a] = bin_of(mesh[a], bins_.size[a], center + reach) + 1 - covered.first[a];
    }
    for (Index i = 0; i < covered.cells(); ++i) {
      nearby_[bins_.place(covered.cell(i))].push_back(&*solid);
    }
  }
  if (scene.patch.added) std::call_once(scene.patch.cache->once, [&] { fill_patch_cache(); });
}

void Structure::fill_patch_cache() const {
  const Box box = scene_->patch.cells();
  const Index poles = std::ssize(scene_->poles);
  std::vector<double>& all = scene_->patch.cache->inside;
  all.resize(3 * box.cells() * (2 + poles));
  parallel_for(3 * box.cells(), 1 << 10, [&](Index i) {
    const Material own = of_shapes(static_cast<int>(i / box.cells()), box.cell(i % box.cells()));
    double* kept = &all[i * (2 + poles)];
    kept[0] = own.epsilon;
    kept[1] = own.conductivity;
    std::copy_n(own.strengths.begin(), poles, kept + 2);
  });
}

double Structure::blend(const std::vector<const Solid*>& cutting, const Material& behind,
                        const Region& part, double weight, Blend& sum) const {
  double epsilon = 0;
  const auto add = [&](const Material& material, double fraction) {
    const double in_band = scene_->poles.empty()
                               ? material.epsilon
                               : permittivity(material, scene_->poles, scene_->omega).real();
    epsilon += fraction * in_band;
    sum.add(material, in_band, weight * fraction);
  };
  Cover covered{0};
  for (const Solid* solid : cutting) {
    const Cover cover = cover_of(*solid, part);
    double facing = 0;
    for (int a = 0; a < 3; ++a) facing += cover.rise[a] * covered.rise[a];
    // Surfaces that face each other share the part. Of two that face alike, the upper hides the
    // other.
    const double shown = facing < 0 ? std::min(cover.fraction, 1 - covered.fraction)
                                    : std::max(cover.fraction - covered.fraction, 0.0);
    if (shown == 0) continue;
    add(material_at(*solid, part.center), shown);
    covered = {covered.fraction + shown, cover.rise};
  }
  add(behind, 1 - covered.fraction);
  return epsilon;
}

Material Structure::average(int component, const std::vector<const Solid*>& cutting,
                            const Material& behind, const Region& cell) const {
  Box parts;
  for (int a = 0; a < 3; ++a) parts.size[a] = cell.size[a] > 0 ? parts_per_axis : 1;
  const double weight = 1 / static_cast<double>(parts.cells());
  Blend sum;
  std::array<double, std::size_t{parts_per_axis} * parts_per_axis * parts_per_axis> epsilons{};
  Vector change{};  // the squares of ε's gradient, which point along the normal
  for (Index i = 0; i < parts.cells(); ++i) {
    const Cell place = parts.cell(i);
    Region part;
    for (int a = 0; a < 3; ++a) {
      part.size[a] = cell.size[a] / parts_per_axis;
      part.center[a] =
          cell.center[a] - cell.size[a] / 2 + (static_cast<double>(place[a]) + 0.5) * part.size[a];
    }
    epsilons[i] = blend(cutting, behind, brought_inside(*mesh_, part), weight, sum);
    for (Index a = 2, stride = 1; a >= 0; stride *= parts.size[a--]) {
      if (place[a] > 0) {
        change[a] += std::pow((epsilons[i] - epsilons[i - stride]) / part.size[a], 2);
      }
    }
  }
  const double across =
      change[component] > 0 ? change[component] / (change[0] + change[1] + change[2]) : 0;
  Material material = sum.mean;
  if (sum.has_hole) return material;
  if (sum.has_metal) {
    // Across a metal's surface a mean would pass through 0, and resonate where nothing does.
    if (across < 0.01) return material;
    const Vector center = brought_inside(*mesh_, cell).center;
    const auto holder = std::ranges::find_if(
        cutting, [&](const Solid* solid) { return distance_to(*solid, center) < 1e-9; });
    return holder == cutting.end() ? behind : material_at(**holder, center);
  }
  const double epsilon = 1 / (across * sum.inverse + (1 - across) / sum.epsilon);
  if (material.strengths == Strengths()) return {epsilon, material.conductivity};
  // Poles have no harmonic mean, so they are weakened until they give it in the band's middle.
  const double vacuum = std::min(material.epsilon, 1.0);
  const double scale =
      std::clamp((epsilon - vacuum) / std::max(sum.epsilon - vacuum, 1e-12), 0.0, 1.0);
  material.epsilon = std::lerp(vacuum, material.epsilon, scale);
  for (float& strength : material.strengths) strength *= static_cast<float>(scale);
  return material;
}

Material Structure::at(int component, const Cell& cell) const {
  const Patch& patch = scene_->patch;
  if (!patch.added) return of_shapes(component, cell);
  const Box box = patch.cells();
  if (!box.holds(cell)) return of_shapes(component, cell);
  const Index place = component * box.cells() + box.place(cell);
  const Index poles = std::ssize(scene_->poles);
  const double* kept = &patch.cache->inside[place * (2 + poles)];
  Material material{kept[0] + patch.added.data<float>()[place], kept[1]};
  for (Index p = 0; p < poles; ++p) material.strengths[p] = static_cast<float>(kept[2 + p]);
  return material;
}

double Structure::epsilon_at(int component, const Cell& cell) const {
  return permittivity(at(component, cell), scene_->poles, scene_->omega).real();
}

Material Structure::of_shapes(int component, const Cell& cell) const {
  const auto sample = [&](int a) -> const Sample& {
    return samples_[a][cell[a]][a == component ? 1 : 0];
  };
  const auto& nearby = nearby_[bins_.place({sample(0).bin, sample(1).bin, sample(2).bin})];
  if (nearby.empty()) return scene_->background;
  Region region;
  Vector center;
  bool wraps = false;
  for (int a = 0; a < 3; ++a) {
    region.center[a] = sample(a).center;
    region.size[a] = sample(a).size;
    center[a] = sample(a).inside;
    wraps |= sample(a).wraps;
  }
  const double radius = length_of(region.size) / 2;
  std::vector<const Solid*> cutting;
  Material behind = scene_->background;
  for (const Solid* solid : nearby) {
    if (!wraps && gap_between(solid->bounds, {center, region.size}, 1) > -1e-9 * radius) continue;
    const double distance = wraps ? 0 : distance_to(*solid, center, radius);
    const bool fills = distance <= -radius ||
                       (!wraps && solid->kind == Solid::Kind::box &&
                        gap_between(solid->bounds, {center, region.size}, -1) < 1e-9 * radius);
    if (fills && is_even(*solid, {center, region.size})) {
      behind = material_at(*solid, center);
      break;
    }
    if (distance < radius) cutting.push_back(solid);
  }
  return cutting.empty() ? behind : average(component, cutting, behind, region);
}

}  // namespace vicinal::fdtd
