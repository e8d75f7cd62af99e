// Resizing, and colours.
#include <algorithm>

#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

/// Which axes to resize, and their new sizes or their scales.
struct Target {
  Axes axes;
  std::vector<double> values;
  bool has_scales;
};

/// Opset 1 takes sizes, opset 4 both sizes and scales, and opset 11 one of them.
Target target_of(const Call& call) {
  const bool has_scales = call.choice("shape_calculation_mode", {"sizes", "scales"}) == "scales";
  const bool has_both = opset_of(call) >= 4 && opset_of(call) < 11;
  const std::size_t last = has_both ? 3 : 2;
  Axes axes = call.has(last) ? integers_of(call[last]) : list_in(call, "axes");
  if (axes.empty()) axes = axes_from(0, call[0].rank());
  Target target{axes_in(axes, call[0].rank()), reals_of(call[has_both && has_scales ? 2 : 1]),
                has_scales};
  require(target.values.size() == axes.size(), "its scales or sizes do not fit its axes");
  return target;
}

Array padded(const Call& call) {
  const auto pads = [&](const char* name) {
    std::vector<Index> list = list_in(call, name);
    list.resize(call[0].rank());
    return list;
  };
  return onnx(call, "Pad", {call[0], list_of(joined(pads("pads_begin"), pads("pads_end")))});
}

Array resized_to(const Call& call, const Array& x, const Target& target, Settings settings) {
  if (target.axes.empty()) return x;
  settings.emplace_back("axes", target.axes);
  Arrays inputs{x, {}, {}, {}};
  inputs[target.has_scales ? 2 : 3] = Array(Tensor::of(target.values));
  return onnx(call, "Resize", inputs, settings);
}

std::string_view transformation_of(const Call& call) {
  if (opset_of(call) < 4) return call.flag("align_corners", true) ? "align_corners" : "asymmetric";
  return call.choice(
      "coordinate_transformation_mode",
      {"half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"});
}

/// "simple" rounds up along the axes that shrink, and down along the others.
Array nearest(const Call& call, const Array& x, const Target& target) {
  const Setting transformation("coordinate_transformation_mode", transformation_of(call));
  const std::string_view rounding =
      opset_of(call) < 4 ? "simple"
                         : call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil",
                                                        "floor", "ceil", "simple"});
  if (rounding != "simple") {
    return resized_to(call, x, target, {transformation, {"nearest_mode", rounding}});
  }
  Target shrinking{{}, {}, target.has_scales};
  Target growing = shrinking;
  for (std::size_t i = 0; const Index axis : target.axes) {
    const double value = target.values[i++];
    const auto as_it_is = static_cast<double>(target.has_scales ? 1 : x.shape()[axis]);
    Target& part = value < as_it_is ? shrinking : growing;
    part.axes.push_back(axis);
    part.values.push_back(value);
  }
  return resized_to(call,
                    resized_to(call, x, shrinking, {transformation, {"nearest_mode", "ceil"}}),
                    growing, {transformation, {"nearest_mode", "floor"}});
}

Array interpolate(const Call& call) {
  const std::string_view mode = call.choice(
      "mode", {"nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"});
  const Array x = padded(call);
  const Target target = target_of(call);
  if (mode == "nearest") return nearest(call, x, target);
  const bool is_pillow = mode.ends_with("pillow");
  const bool smooths = is_pillow || (mode == "linear" && call.flag("antialias"));
  return resized_to(
      call, x, target,
      {{"mode", mode.find("cubic") == std::string_view::npos ? "linear" : "cubic"},
       {"coordinate_transformation_mode", is_pillow ? "half_pixel" : transformation_of(call)},
       {"cubic_coeff_a", call.real("cube_coeff", -0.75)},
       {"antialias", smooths},
       {"exclude_outside", smooths}});
}

/// Brightness [batch, height, width, 1], and two planes of colour of half that height and width.
Arrays planes_of(const Call& call, bool is_interleaved) {
  const Array& first = call[0];
  require(first.rank() == 4 && first.shape()[3] == 1,
          "its input needs the shape [batch, height, width, 1]");
  const bool is_whole = !call.has(1);
  const Index batch = first.shape()[0];
  const Index height = is_whole ? first.shape()[1] / 3 * 2 : first.shape()[1];
  const Index width = first.shape()[2];
  require(height % 2 == 0 && width % 2 == 0 && (!is_whole || first.shape()[1] % 3 == 0),
          "its image's height and width must be even");
  const Shape half{batch, height / 2, width / 2, 1};
  if (!is_whole && !is_interleaved) return {first, call[1].reshape(half), call[2].reshape(half)};
  const Index axis = is_interleaved ? 3 : 1;
  const Index each = half[axis];
  const Array colours = (is_whole ? slice(first, 1, height, height / 2) : call[1])
                            .reshape(resized(half, axis, 2 * each));
  return {slice(first, 1, 0, height), slice(colours, axis, 0, each),
          slice(colours, axis, each, each)};
}

/// By BT.601, from the range of video to 0 to 255.
Rule colour_conversion(bool is_interleaved, Index red) {
  return {"", [=](const Call& call) {
            const Arrays planes = planes_of(call, is_interleaved);
            const DType dtype = call[0].dtype();
            const auto element = [=](const Place& place) {
              const Place full = place.with(3, place.whole(0));
              const Place half = full.with(1, quotient(place[1], 2)).with(2, quotient(place[2], 2));
              const Expr y = (convert(planes[0].at(full), Number::f32) - 16) * 1.164;
              const Expr u = convert(planes[1].at(half), Number::f32) - 128;
              const Expr v = convert(planes[2].at(half), Number::f32) - 128;
              const Expr value = y + select(equal(place[3], 1), u * -0.391 - v * 0.813,
                                            select(equal(place[3], red), v * 1.596, u * 2.018));
              const Expr held = larger(smaller(value, 255), 0);
              return fit(is_real(dtype) ? held : apply(Code::round, held), dtype);
            };
            return Array(dtype, resized(planes[0].shape(), 3, 3), element, "colours");
          }};
}

}  // namespace

Rules image_ops() {
  return {{"I420toBGR", colour_conversion(false, 2)},
          {"I420toRGB", colour_conversion(false, 0)},
          {"Interpolate",
           {"align_corners antialias axes coordinate_transformation_mode cube_coeff mode "
            "nearest_mode pads_begin pads_end shape_calculation_mode",
            interpolate}},
          {"NV12toBGR", colour_conversion(true, 2)},
          {"NV12toRGB", colour_conversion(true, 0)}};
}

}  // namespace vicinal::imported::openvino
