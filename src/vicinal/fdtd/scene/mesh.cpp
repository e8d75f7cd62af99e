#include "vicinal/fdtd/scene/mesh.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal::fdtd {
namespace {

constexpr double pml_cells = 12;
/// An absorber has to be gentle, since it is not matched.
constexpr double absorber_cells = 60;

Index whole_cells(double cells, int axis) {
  if (cells <= 1 << 22) return std::max<Index>(1, static_cast<Index>(std::ceil(cells - 1e-6)));
  throw MemoryError(fmt::format(
      "a domain of {:.3g} cells along {} does not fit in memory; lower the resolution, and give "
      "lengths in micrometres",
      cells, "xyz"[axis]));
}

}  // namespace

Ruler::Ruler(const Scene& scene, int axis)
    : size_(scene.size[axis]),
      boundary_(is_flat() ? Boundary::periodic : scene.edges[axis].boundary),
      wavevector_(scene.edges[axis].wavevector),
      mirror_(scene.edges[axis].mirror) {
  std::vector<double> widths = scene.z_spacing;
  if (axis != 2 || widths.empty()) {
    // The cells shrink to fit, since a period or a cavity must keep its length.
    const Index count =
        round_up(whole_cells(size_ * scene.resolution, axis), mirror_ == Mirror::none ? 1 : 2);
    widths.assign(count, is_flat() ? 1 / scene.resolution : size_ / static_cast<double>(count));
  }
  if (boundary_ == Boundary::pml || boundary_ == Boundary::absorber) {
    const std::optional<double> thickness = scene.edges[axis].thickness;
    const double by_default = boundary_ == Boundary::pml ? pml_cells : absorber_cells;
    layer_ = whole_cells(
        thickness ? *thickness / std::min(widths.front(), widths.back()) : by_default, axis);
  }
  const double first = widths.front();
  const double last = widths.back();
  widths.insert(widths.begin(), layer_, first);
  widths.insert(widths.end(), layer_, last);
  edges_.push_back(-size_ / 2 - static_cast<double>(layer_) * first);
  for (const double width : widths) edges_.push_back(edges_.back() + width);
}

Axis Ruler::to_axis(double resolution) const {
  std::vector<double> widths(cells());
  for (Index i = 0; i < cells(); ++i) widths[i] = (edges_[i + 1] - edges_[i]) * resolution;
  Axis axis = make_axis(widths, boundary_, layer_);
  axis.phase = wavevector_ * size_;
  axis.mirror = mirror_;
  return axis;
}

double Ruler::edge(Index i) const {
  if (i >= 0 && i <= cells()) return edges_[i];
  const double first = edges_[1] - edges_[0];
  const double last = edges_.back() - edges_[cells() - 1];
  if (i < 0) return edges_.front() - (is_periodic() ? last : first);
  return edges_.back() + (is_periodic() ? first : last);
}

double Ruler::position(Index cell, bool half) const {
  if (is_flat()) return 0;
  return half ? (edge(cell) + edge(cell + 1)) / 2 : edge(cell);
}

std::array<double, 2> Ruler::reach(Index cell, bool half) const {
  if (half) return {position(cell, false), position(cell + 1, false)};
  return {position(cell - 1, true), position(cell, true)};
}

Index Ruler::nearest(double position) const {
  Index cell = std::ranges::lower_bound(edges_, position) - edges_.begin();
  if (position - edge(cell - 1) < edge(cell) - position) --cell;
  return std::clamp(cell, layer_, cells() - layer_ - 1);
}

std::array<Index, 2> Ruler::cells_in(double center, double size) const {
  const Index first = nearest(center - size / 2);
  const double high = center + size / 2;
  const Index last = cells() - layer_ - 1;
  const Index end = size > 0 && high >= position(last, true) ? last + 1 : nearest(high);
  return {first, std::max<Index>(end - first, 1)};
}

std::vector<double> Ruler::weights(double center, double size, bool half,
                                   bool through_layers) const {
  if (is_flat()) return {1};
  double low = center - size / 2;
  double high = center + size / 2;
  const double end = size_ / 2;
  if (is_periodic() && size >= size_) {
    low = -end;
    high = end;
  } else if (!is_periodic()) {
    const double beyond = through_layers ? endless : end;
    if (low <= -end * (1 - 1e-9)) low = -beyond;
    if (high >= end * (1 - 1e-9)) high = beyond;
  }
  const auto weight = [&](Index cell, double shift) {
    if (size > 0) {
      const auto [from, to] = reach(cell, half);
      return std::min(to + shift, high) - std::max(from + shift, low);
    }
    const double here = position(cell, half);
    const double away = center - shift - here;
    return 1 - away / (position(cell + (away < 0 ? -1 : 1), half) - here);
  };
  std::vector<double> all(cells());
  for (Index cell = 0; cell < cells(); ++cell) {
    for (const double shift : {0.0, -size_, size_}) {
      const double part = shift == 0 || is_periodic() ? weight(cell, shift) : 0;
      if (part > 1e-9) all[cell] += part;
    }
  }
  return all;
}

Mesh make_mesh(const Scene& scene) {
  return {Ruler(scene, 0), Ruler(scene, 1), Ruler(scene, 2)};
}

Box box_of(const Mesh& mesh, const Region& region) {
  Box box;
  for (int a = 0; a < 3; ++a) {
    const auto [first, count] = mesh[a].cells_in(region.center[a], region.size[a]);
    box.first[a] = first;
    box.size[a] = count;
  }
  return box;
}

}  // namespace vicinal::fdtd
