// Pieces of SVG and HTML.
#pragma once

#include <string>
#include <string_view>

namespace vicinal {

struct Point {
  double x;
  double y;
};

/// So that it stays text, between tags or in the quotes of an attribute.
std::string escape_markup(std::string_view text);

std::string text_at(double x, double y, std::string_view attributes, std::string_view text);
std::string line_between(Point from, Point to, std::string_view attributes);

}  // namespace vicinal
