// The distance to a polygon's edges, which a layout may have by the thousand.
#pragma once

#include <array>
#include <vector>

#include "vicinal/core/base.hpp"

namespace vicinal::fdtd {

class Outline {
 public:
  using Point = std::array<double, 2>;

  /// An edge that is walked both ways is a cut that leads to a hole, and no surface.
  Outline(const std::vector<Point>& vertices, double reach);

  /// Negative inside, and at most the reach.
  double distance_to(double x, double y) const;

 private:
  using Edge = std::pair<Point, Point>;

  Index strip_of(double y) const;

  double reach_;
  double bottom_;
  double height_;
  std::vector<std::vector<Edge>> strips_;  ///< the edges within reach of each range of y
};

}  // namespace vicinal::fdtd
