#include "vicinal/profile/plot.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/format.h>

#include "vicinal/io/markup.hpp"
#include "vicinal/profile/table.hpp"

namespace vicinal::profiling {
namespace {

constexpr Point picture{960, 560};
constexpr Point top_left{76, 40};
constexpr Point bottom_right{picture.x - 190, picture.y - 48};
constexpr double text_height = 14;

/// Okabe and Ito's, for the levels of memory.
const char* colour_of(Resource level) {
  constexpr std::array colours{"#0072b2", "#cc79a7", "#d55e00", "#009e73", "#009e73"};
  return colours.at(static_cast<int>(level));
}

/// In FLOPs for each byte, and FLOPs in a second.
struct Dot {
  std::size_t row;
  Resource level;
  Point at;
};

/// All of them; or, where several kinds of arithmetic together pass the highest of their roofs,
/// those of the largest kind.
double drawn_flops(const ProfileRow& row, const Ceilings& ceilings) {
  double largest = 0;
  double highest = 0;
  for (const Resource resource : resources) {
    if (!is_arithmetic(resource) || row.fractions[resource] == 0) continue;
    largest = std::max(largest, row.amounts[resource]);
    highest = std::max(highest, ceilings.rates[resource]);
  }
  return row.amounts.flops() <= highest * row.seconds ? row.amounts.flops() : largest;
}

std::vector<Dot> dots_of(const Profile& profile) {
  std::vector<Dot> dots;
  for (std::size_t place = 0; place < profile.rows.size(); ++place) {
    const ProfileRow& row = profile.rows[place];
    const double flops = drawn_flops(row, profile.ceilings);
    double last_bytes = 0;
    for (const Resource level : resources) {
      // A faster level with the same traffic would only hide the slower one's dot.
      if (!is_memory(level) || flops == 0 || row.fractions[level] == 0 ||
          row.amounts[level] == last_bytes) {
        continue;
      }
      last_bytes = row.amounts[level];
      dots.push_back({place, level, {flops / last_bytes, flops / row.seconds}});
    }
  }
  return dots;
}

/// Roofs of one kind that lie too near to tell apart share a label.
struct RoofGroup {
  std::string names;  ///< with commas between
  std::string label;
  Resource first;
  double rate;
};

std::vector<RoofGroup> roof_groups(const Ceilings& ceilings, bool (*is_kind)(Resource)) {
  std::vector<RoofGroup> groups;
  for (const Resource resource : resources) {
    const double rate = ceilings.rates[resource];
    if (!is_kind(resource) || rate <= 0) continue;
    const std::string name(name_of(resource));
    const std::string label = name + " " + format_rate(rate, resource);
    if (is_memory(resource) && !groups.empty() && std::abs(rate / groups.back().rate - 1) < 0.15) {
      groups.back().names += "," + name;
      groups.back().label += ", " + label;
      groups.back().rate = std::max(groups.back().rate, rate);
    } else {
      groups.push_back({name, label, resource, rate});
    }
  }
  std::ranges::sort(groups, std::greater(), &RoofGroup::rate);
  return groups;
}

class Plot {
 public:
  explicit Plot(const Profile& profile)
      : profile_(profile),
        dots_(dots_of(profile)),
        slopes_(roof_groups(profile.ceilings, is_memory)),
        flats_(roof_groups(profile.ceilings, is_arithmetic)) {}

  std::string draw() {
    if (slopes_.empty() || flats_.empty()) return {};
    fit();
    return draw_axes() + draw_slopes() + draw_flats() + draw_dots() + draw_numbers();
  }

 private:
  /// Whole decades that hold every ridge and every dot.
  void fit() {
    const double top = flats_.front().rate;
    Point low{std::min(0.1, flats_.back().rate / slopes_.front().rate / 10), 0};
    Point high{2 * top / slopes_.back().rate, 1.2 * top};
    for (const Dot& dot : dots_) {
      low.x = std::min(low.x, dot.at.x / 1.2);
      high.x = std::max(high.x, dot.at.x * 1.2);
    }
    low_.x = std::floor(std::log10(low.x));
    low.y = std::pow(10, low_.x) * slopes_.back().rate;
    for (const Dot& dot : dots_) low.y = std::min(low.y, dot.at.y / 1.2);
    low_.y = std::floor(std::log10(low.y));
    high_ = {std::ceil(std::log10(high.x)), std::log10(2 * high.y)};
  }

  Point place(Point at) const {
    return {
        std::lerp(top_left.x, bottom_right.x, (std::log10(at.x) - low_.x) / (high_.x - low_.x)),
        std::lerp(bottom_right.y, top_left.y, (std::log10(at.y) - low_.y) / (high_.y - low_.y))};
  }

  std::string draw_axes() const {
    std::string svg =
        text_at(top_left.x, 24, "font-size='14' font-weight='bold'", profile_.ceilings.device) +
        text_at((top_left.x + bottom_right.x) / 2, picture.y - 10, "text-anchor='middle'",
                "FLOPs for each byte at that level of memory") +
        text_at(-(top_left.y + bottom_right.y) / 2, 16,
                "text-anchor='middle' transform='rotate(-90)'", "FLOP/s");
    for (int power = static_cast<int>(low_.x); power <= high_.x; ++power) {
      const double x = place({std::pow(10, power), 1}).x;
      svg += line_between({x, top_left.y}, {x, bottom_right.y}, "stroke='#e6e6e6'") +
             text_at(x, bottom_right.y + 18, "text-anchor='middle'",
                     fmt::format("{:g}", std::pow(10, power)));
    }
    for (int power = static_cast<int>(low_.y); power <= high_.y; ++power) {
      const double y = place({1, std::pow(10, power)}).y;
      std::string label = format_amount(std::pow(10, power), "");
      if (const auto point = label.find('.'); point != std::string::npos) {
        label.erase(point, label.find(' ') - point);
      }
      svg += line_between({top_left.x, y}, {bottom_right.x, y}, "stroke='#e6e6e6'") +
             text_at(top_left.x - 8, y + 4, "text-anchor='end'", label);
    }
    return svg;
  }

  std::string draw_slopes() const {
    const double top = flats_.front().rate;
    const double least = std::pow(10, low_.x);
    std::string svg;
    for (const RoofGroup& roof : slopes_) {
      const Point from = place({least, least * roof.rate});
      const Point to = place({top / roof.rate, top});
      const char* colour = colour_of(roof.first);
      const double degrees = std::atan2(to.y - from.y, to.x - from.x) * 180 / std::numbers::pi;
      svg += line_between(from, to,
                          fmt::format("class='roof' data-roof='{}' stroke='{}' stroke-width='2'",
                                      roof.names, colour)) +
             text_at(from.x + 12, from.y - 4,
                     fmt::format("fill='{}' transform='rotate({:.1f} {:.1f} {:.1f})'", colour,
                                 degrees, from.x, from.y),
                     roof.label);
    }
    return svg;
  }

  std::string draw_flats() const {
    std::string svg;
    double label_y = 0;
    for (const RoofGroup& roof : flats_) {
      const Point from = place({roof.rate / slopes_.front().rate, roof.rate});
      label_y = std::max(from.y, label_y + text_height);
      svg +=
          line_between(from, {bottom_right.x, from.y},
                       fmt::format("class='roof' data-roof='{}' stroke='#444' stroke-width='1.3'",
                                   roof.names)) +
          line_between({bottom_right.x, from.y}, {bottom_right.x + 14, label_y}, "stroke='#aaa'") +
          text_at(bottom_right.x + 17, label_y + 4, "", roof.label);
    }
    return svg;
  }

  /// The shortest first, so that the longest lie on top. The area follows the time.
  std::string draw_dots() const {
    std::string svg;
    for (auto dot = dots_.rbegin(); dot != dots_.rend(); ++dot) {
      const Point at = place(dot->at);
      if (dot != dots_.rbegin() && (dot - 1)->row == dot->row) {
        svg += line_between(at, place((dot - 1)->at), "stroke='#999' stroke-dasharray='2 3'");
      }
      svg += fmt::format(
          "<circle data-row='{}' data-level='{}' cx='{:.1f}' cy='{:.1f}' r='{:.1f}' fill='{}' "
          "fill-opacity='0.7' stroke='white'/>\n",
          dot->row, name_of(dot->level), at.x, at.y, radius_of(*dot), colour_of(dot->level));
    }
    return svg;
  }

  double radius_of(const Dot& dot) const {
    return 3.5 +
           7 * std::sqrt(profile_.rows[dot.row].seconds / profile_.rows[dots_.front().row].seconds);
  }

  /// The top rows are numbered at their first dots, and named in the corner that is emptiest.
  std::string draw_numbers() const {
    std::string svg;
    std::vector<Point> taken;
    const std::vector<const ProfileRow*> top = profile_.top_rows();
    double line = bottom_right.y - text_height * static_cast<double>(top.size() + 1);
    for (std::size_t number = 1; const ProfileRow* row : top) {
      const std::string label = std::to_string(number++);
      const auto dot =
          std::ranges::find(dots_, static_cast<std::size_t>(row - profile_.rows.data()), &Dot::row);
      line += text_height;
      svg += text_at(bottom_right.x - 150, line, "font-weight='bold'", label) +
             text_at(bottom_right.x - 136, line, "",
                     shortened(row->name) + (dot == dots_.end() ? " (no dot)" : ""));
      if (dot == dots_.end()) continue;
      Point at = place(dot->at);
      at.x += radius_of(*dot) + 2;
      const auto covers = [&](Point other) {
        return std::hypot(other.x - at.x, other.y - at.y) < 10;
      };
      while (std::ranges::any_of(taken, covers)) at.x += 2;
      taken.push_back(at);
      svg += text_at(at.x, at.y + 4, "font-weight='bold' pointer-events='none'", label);
    }
    return svg;
  }

  const Profile& profile_;
  std::vector<Dot> dots_;
  std::vector<RoofGroup> slopes_;  ///< the highest first
  std::vector<RoofGroup> flats_;
  Point low_{};  ///< as powers of ten
  Point high_{};
};

}  // namespace

std::string draw_roofline(const Profile& profile) {
  const std::string drawing = Plot(profile).draw();
  if (drawing.empty()) return {};
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {0} {1}' font-family='sans-serif' "
      "font-size='12' fill='#222' role='img' aria-label='Roofline'>\n"
      "<rect width='{0}' height='{1}' fill='white'/>\n{2}</svg>\n",
      picture.x, picture.y, drawing);
}

}  // namespace vicinal::profiling
