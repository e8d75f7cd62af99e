#include "vicinal/fdtd/scene/outline.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace vicinal::fdtd {

Outline::Outline(const std::vector<Point>& vertices, double reach) : reach_(reach) {
  std::multiset<Edge> edges;
  for (Point from = vertices.back(); const Point& to : vertices) {
    if (from != to && !edges.extract({to, from})) edges.emplace(from, to);
    from = to;
  }
  const auto [low, high] = std::ranges::minmax(vertices, {}, [](Point at) { return at[1]; });
  bottom_ = low[1];
  strips_.resize(std::min<std::size_t>(1 + edges.size() / 4, 1024));
  height_ = std::max((high[1] - bottom_) / static_cast<double>(strips_.size()), reach);
  for (const auto& [from, to] : edges) {
    const Index last = strip_of(std::max(from[1], to[1]) + reach);
    for (Index i = strip_of(std::min(from[1], to[1]) - reach); i <= last; ++i) {
      strips_[i].emplace_back(from, to);
    }
  }
}

Index Outline::strip_of(double y) const {
  const auto last = static_cast<double>(strips_.size() - 1);
  return static_cast<Index>(std::clamp((y - bottom_) / height_, 0.0, last));
}

double Outline::distance_to(double x, double y) const {
  double least = reach_ * reach_;
  bool is_inside = false;
  for (const auto& [from, to] : strips_[strip_of(y)]) {
    const double dx = to[0] - from[0];
    const double dy = to[1] - from[1];
    const double u = x - from[0];
    const double v = y - from[1];
    if ((from[1] > y) != (to[1] > y) && u < dx * v / dy) is_inside = !is_inside;
    if (u < std::min(dx, 0.0) - reach_ || u > std::max(dx, 0.0) + reach_) continue;
    const double along = std::clamp((u * dx + v * dy) / (dx * dx + dy * dy), 0.0, 1.0);
    least = std::min(least, std::pow(u - along * dx, 2) + std::pow(v - along * dy, 2));
  }
  return is_inside ? -std::sqrt(least) : std::sqrt(least);
}

}  // namespace vicinal::fdtd
