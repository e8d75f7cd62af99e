// Line charts as SVG.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vicinal/io/markup.hpp"

namespace vicinal {

struct Curve {
  std::string name;
  std::vector<Point> points = {};  ///< those that are not finite are left out
};

/// An upright line.
struct Mark {
  double x;
  std::string text;
};

struct Chart {
  std::string title;
  std::string x_name;
  std::vector<Curve> curves;
  std::optional<Mark> mark = {};
  bool counts = true;  ///< along x, so that its ticks are whole numbers
};

/// One picture, with the charts side by side.
std::string draw_charts(const std::vector<Chart>& charts);

}  // namespace vicinal
