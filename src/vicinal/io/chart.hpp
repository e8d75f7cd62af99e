// Line charts as SVG.
#pragma once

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
  std::string x_name;  ///< of an axis that counts: its ticks are whole numbers
  std::vector<Curve> curves;
  Mark mark;
};

/// One picture, with the charts side by side.
std::string draw_charts(const std::vector<Chart>& charts);

}  // namespace vicinal
