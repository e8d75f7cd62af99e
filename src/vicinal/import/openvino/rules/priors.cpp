// The boxes that a detector starts from. They depend on sizes alone, and so are constants of a
// plan.
#include <algorithm>
#include <array>
#include <cmath>

#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

std::vector<double> reals_in(const Call& call, const char* name) {
  if (!call.has(name)) return {};
  const Attribute& list = call.attribute(name);
  require(list.reals.size() == list.texts.size(), "its attribute {} must be numbers", name);
  return list.reals;
}

/// Across, and down.
using Pair = std::array<double, 2>;

/// Boxes of each size around the centre of each cell, as fractions of the image; then their
/// variances. Where the steps are 0, the cells share out the image.
Array lay_out(const Call& call, const std::vector<Pair>& sizes, Pair steps, double offset) {
  const Shape cells = integers_of(call[0]);
  const std::vector<double> image = reals_of(call[1]);
  require(cells.size() == 2 && image.size() == 2, "its inputs must each be a height and a width");
  if (steps == Pair{}) {
    steps = {image[1] / static_cast<double>(cells[1]), image[0] / static_cast<double>(cells[0])};
  }
  std::vector<double> reaches;
  for (const auto& [across, down] : sizes) {
    reaches.insert(reaches.end(), {-across / 2, -down / 2, across / 2, down / 2});
  }
  const Shape shape = joined(cells, {std::ssize(sizes), 4});
  const auto side = [=, reach = Array(Tensor::of(reaches)).reshape(part_of(shape, 2, 4)),
                     clips = call.flag("clip")](const Place& place) {
    const auto along_axis = [&](Index axis) {
      return ((convert(place[axis], Number::f64) + offset) * steps.at(1 - axis) +
              reach.at(place.part(2, 4))) /
             image[axis];
    };
    const Expr fraction = select(place[3] & 1, along_axis(0), along_axis(1));
    return convert(clips ? larger(smaller(fraction, 1), 0) : fraction, Number::f32);
  };
  std::vector<double> variances = reals_in(call, "variance");
  if (variances.empty()) variances = {0.1};
  const Shape row{1, count_of(shape)};
  return concatenate(
      {Array(DType::float32, shape, side).reshape(row),
       broadcast(cast(Array(Tensor::of(variances)), DType::float32), shape).reshape(row)},
      0);
}

/// Those other than 1, each once.
std::vector<double> aspect_ratios(const Call& call) {
  std::vector<double> ratios;
  for (const double ratio : reals_in(call, "aspect_ratio")) {
    const auto is_same = [&](double other) { return std::abs(ratio - other) < 1e-6; };
    if (is_same(1) || std::ranges::any_of(ratios, is_same)) continue;
    ratios.push_back(ratio);
    if (call.flag("flip")) ratios.push_back(1 / ratio);
  }
  return ratios;
}

Array prior_boxes(const Call& call) {
  for (const char* name : {"density", "fixed_ratio", "fixed_size"}) {
    require(reals_in(call, name).empty(), "Vicinal lacks its {}", name);
  }
  require(call.flag("scale_all_sizes", true), "Vicinal lacks it without scale_all_sizes");
  const std::vector<double> largest = reals_in(call, "max_size");
  std::vector<Pair> sizes;
  for (std::size_t i = 0; const double least : reals_in(call, "min_size")) {
    sizes.push_back({least, least});
    const Index second = std::ssize(sizes);
    for (const double ratio : aspect_ratios(call)) {
      sizes.push_back({least * std::sqrt(ratio), least / std::sqrt(ratio)});
    }
    if (i == largest.size()) continue;
    const double middle = std::sqrt(least * largest[i++]);
    sizes.insert(
        call.flag("min_max_aspect_ratios_order", true) ? sizes.begin() + second : sizes.end(),
        {middle, middle});
  }
  const double step = call.real("step", 0);
  return lay_out(call, sizes, {step, step}, step == 0 ? 0.5 : call.real("offset", 0));
}

Array clustered_boxes(const Call& call) {
  const std::vector<double> widths = reals_in(call, "width");
  const std::vector<double> heights = reals_in(call, "height");
  require(widths.size() == heights.size(), "it needs a height for each width");
  std::vector<Pair> sizes;
  sizes.reserve(widths.size());
  for (const double width : widths) sizes.push_back({width, heights[sizes.size()]});
  const auto step = [&](const char* name) {
    return call.real(name, 0) == 0 ? call.real("step", 0) : call.real(name, 0);
  };
  return lay_out(call, sizes, {step("step_w"), step("step_h")}, call.real("offset", 0));
}

}  // namespace

Rules prior_ops() {
  return {{"PriorBox",
           {"aspect_ratio clip density fixed_ratio fixed_size flip max_size "
            "min_max_aspect_ratios_order min_size offset scale_all_sizes step variance",
            prior_boxes}},
          {"PriorBoxClustered",
           {"clip height offset step step_h step_w variance width", clustered_boxes}}};
}

}  // namespace vicinal::imported::openvino
