#include "vicinal/io/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include <fmt/format.h>

namespace vicinal {
namespace {

constexpr double chart_width = 480;
constexpr double chart_height = 360;
constexpr double plot_left = 64;
constexpr double plot_right = chart_width - 24;
constexpr double plot_top = 56;
constexpr double plot_bottom = chart_height - 48;
/// Okabe and Ito's, which stay apart for the colour-blind.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};

bool is_finite(Point point) {
  return std::isfinite(point.x) && std::isfinite(point.y);
}

/// Runs from one round number to another, over all the curves.
class Axis {
 public:
  Axis(const Chart& chart, double Point::* coordinate, double least_step) {
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (const Curve& curve : chart.curves) {
      for (const Point point : curve.points) {
        if (!is_finite(point)) continue;
        low = std::min(low, point.*coordinate);
        high = std::max(high, point.*coordinate);
      }
    }
    if (low > high) low = high = 0;
    const double rough = std::max({(high - low) / 6, 1e-3 * std::abs(high), least_step});
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step_ = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    first_ = std::floor(low / step_);
    steps_ = std::max(1, static_cast<int>(std::ceil(high / step_ - first_ - 1e-9)));
  }

  int steps() const { return steps_; }
  double tick(int i) const { return (first_ + i) * step_; }
  /// From 0 to 1.
  double fraction(double value) const { return (value / step_ - first_) / steps_; }

 private:
  double step_;
  double first_;
  int steps_;
};

std::string draw(const Chart& chart) {
  const Axis xs(chart, &Point::x, chart.counts ? 1 : 1e-30);
  const Axis ys(chart, &Point::y, 1e-30);
  const auto x_of = [&](double x) { return plot_left + xs.fraction(x) * (plot_right - plot_left); };
  const auto y_of = [&](double y) {
    return plot_bottom - ys.fraction(y) * (plot_bottom - plot_top);
  };
  std::string svg =
      text_at(plot_left, 28, "font-size='16' font-weight='bold'", chart.title) +
      text_at((plot_left + plot_right) / 2, plot_bottom + 38, "text-anchor='middle'", chart.x_name);
  for (int i = 0; i <= ys.steps(); ++i) {
    const double y = y_of(ys.tick(i));
    svg += line_between({plot_left, y}, {plot_right, y}, "stroke='#ddd'") +
           text_at(plot_left - 8, y + 4, "text-anchor='end'", fmt::format("{:.5g}", ys.tick(i)));
  }
  for (int i = 0; i <= xs.steps(); ++i) {
    svg += text_at(x_of(xs.tick(i)), plot_bottom + 18, "text-anchor='middle'",
                   fmt::format("{:.10g}", xs.tick(i)));
  }
  if (chart.mark) {
    const double mark = x_of(chart.mark->x);
    svg +=
        line_between({mark, plot_top - 4}, {mark, plot_bottom},
                     "stroke='#555' stroke-dasharray='4 3'") +
        text_at(mark, plot_top - 8, mark > (plot_left + plot_right) / 2 ? "text-anchor='end'" : "",
                chart.mark->text);
  }

  double legend = plot_right;
  for (std::size_t i = chart.curves.size(); i-- > 0;) {
    const Curve& curve = chart.curves[i];
    std::string points;
    for (const Point point : curve.points) {
      if (is_finite(point)) points += fmt::format(" {:.1f},{:.1f}", x_of(point.x), y_of(point.y));
    }
    if (points.empty()) continue;
    const bool is_dot = curve.points.size() == 1;
    const char* colour = colours.at(i % colours.size());
    svg += fmt::format(
        "<polyline fill='none' stroke='{}' stroke-width='{}' stroke-linejoin='round' "
        "stroke-linecap='round' points='{}'/>\n",
        colour, is_dot ? 6 : 1.6, is_dot ? points + points : points);
    svg +=
        text_at(legend, 28, fmt::format("text-anchor='end' font-weight='bold' fill='{}'", colour),
                curve.name);
    legend -= 16 + 7 * static_cast<double>(curve.name.size());
  }
  return svg;
}

}  // namespace

std::string draw_charts(const std::vector<Chart>& charts) {
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n<rect width='{0}' height='{1}' "
      "fill='white'/>\n",
      chart_width * static_cast<double>(charts.size()), chart_height);
  for (double x = 0; const Chart& chart : charts) {
    svg += fmt::format("<g transform='translate({})'>\n{}</g>\n", x, draw(chart));
    x += chart_width;
  }
  return svg + "</svg>\n";
}

}  // namespace vicinal
