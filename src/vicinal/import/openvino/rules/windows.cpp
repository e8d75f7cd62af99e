#include <algorithm>
#include <cmath>
#include <limits>

#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

/// A layer's attributes, with an entry for each axis of the image.
struct Window {
  Shape image;
  Shape sizes;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  std::string_view padding;  ///< in ONNX's words

  Index reach(std::size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }
  /// How far it can slide.
  Index room(std::size_t axis) const {
    return image[axis] + before[axis] + after[axis] - reach(axis);
  }
  Settings settings() const {
    return {{"auto_pad", padding},
            {"dilations", dilations},
            {"kernel_shape", sizes},
            {"pads", joined(before, after)},
            {"strides", strides}};
  }
};

Shape image_of(const Array& x) {
  return part_of(x.shape(), 2, x.rank());
}

Shape for_each_axis(const Call& call, const Shape& given, Index least) {
  const std::size_t axes = image_of(call[0]).size();
  if (given.empty()) return Shape(axes, least);
  const auto is_valid = [&](Index value) { return value >= least && value < 1 << 24; };
  require(given.size() == axes && std::ranges::all_of(given, is_valid),
          "its window, strides, dilations or pads {} do not fit its input", to_string(given));
  return given;
}

Window window_of(const Call& call, const Shape& sizes) {
  const std::string_view mode =
      call.choice("auto_pad", {"explicit", "notset", "valid", "same_upper", "auto", "same_lower"});
  const bool is_stated = mode == "explicit" || mode == "notset";
  const auto pads = [&](const char* name) {
    return for_each_axis(call, is_stated ? list_in(call, name) : Shape(), 0);
  };
  return {image_of(call[0]),
          for_each_axis(call, sizes, 1),
          for_each_axis(call, list_in(call, "strides"), 1),
          for_each_axis(call, list_in(call, "dilations"), 1),
          pads("pads_begin"),
          pads("pads_end"),
          is_stated || mode == "valid" ? "NOTSET"
          : mode == "same_lower"       ? "SAME_LOWER"
                                       : "SAME_UPPER"};
}

/// Grouped weights have an axis for the groups in front, which ONNX merges with the next.
Array convolve_with(const Call& call, std::string_view type, Settings settings) {
  Array weights = call[1];
  if (weights.rank() > call[0].rank()) {
    const Shape& shape = call[1].shape();
    settings.emplace_back("group", shape[0]);
    weights = weights.reshape(joined({count_of(part_of(shape, 0, 2))}, image_of(weights)));
  }
  return onnx(call, type, {call[0], weights}, settings);
}

Window window_of_weights(const Call& call) {
  const Index first = call.layer.spelling.starts_with("Group") ? 3 : 2;
  return window_of(call, part_of(call[1].shape(), first, call[1].rank()));
}

/// Old converters give it an output_padding of zeros.
Array convolve(const Call& call) {
  require(std::ranges::all_of(list_in(call, "output_padding"), std::logical_not()),
          "Vicinal lacks its output_padding");
  return convolve_with(call, "Conv", window_of_weights(call).settings());
}

/// Its auto_pad counts only if the output's shape is given, and then cuts more at the other end
/// than ONNX's does.
Array convolve_backward(const Call& call) {
  Window window = window_of_weights(call);
  Shape extra = for_each_axis(call, list_in(call, "output_padding"), 0);
  const Shape wanted = call.has(2) ? for_each_axis(call, integers_of(call[2]), 1) : Shape();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Index whole =
        count_of({window.image[i], window.strides[i]}) - window.strides[i] + window.reach(i);
    const Index cut = std::max<Index>(whole + extra[i] - wanted[i], 0);
    if (window.padding != "NOTSET") {
      window.before[i] = window.padding == "SAME_LOWER" ? cut / 2 : cut - cut / 2;
    }
    const Index spare = whole - window.before[i] - wanted[i];
    window.after[i] = std::max<Index>(spare, 0);
    extra[i] = std::max<Index>(-spare, 0);
  }
  window.padding = "NOTSET";
  Settings settings = window.settings();
  settings.emplace_back("output_padding", extra);
  return convolve_with(call, "ConvTranspose", settings);
}

std::string_view rounding_of(const Call& call) {
  return call.choice("rounding_type", {"floor", "ceil", "ceil_torch"});
}

Settings pool_settings(const Call& call, const Window& window) {
  Settings settings = window.settings();
  settings.emplace_back("ceil_mode", rounding_of(call) != "floor");
  return settings;
}

/// ONNX rounds up as "ceil_torch" does. "ceil" also keeps a last window that begins past the input.
Array with_empty_windows(const Call& call, const Array& pooled, const Array& value) {
  const Window window = window_of(call, list_in(call, "kernel"));
  if (rounding_of(call) != "ceil" || window.padding != "NOTSET") return pooled;
  Shape pads(pooled.rank() + 2, 0);
  for (std::size_t i = 0; i < window.image.size(); ++i) {
    pads.push_back(ceil_div(window.room(i), window.strides[i]) + 1 - pooled.shape()[2 + i]);
  }
  return onnx(call, "Pad", {pooled, list_of(pads), value});
}

/// Counted within the axes from `first` on.
Array places_from(const Call& call, const Array& places, Index first) {
  const Index count = count_of(part_of(call[0].shape(), first, call[0].rank()));
  return cast(map(places, [count](Expr place) { return modulo(place, count); }),
              type_in(call, "index_element_type", DType::int64));
}

Arrays max_pool(const Call& call) {
  const Settings settings = pool_settings(call, window_of(call, list_in(call, "kernel")));
  Arrays results = onnx_outputs(call, "MaxPool", {call[0]}, settings, call.wants(1) ? 2 : 1);
  const Array lowest = map(extreme_of_nothing(call[0].dtype(), Join::max), [](Expr x) {
    return is_real(x.type()) ? like(x, std::numeric_limits<float>::lowest()) : x;
  });
  results[0] = with_empty_windows(call, results[0], lowest);
  if (call.wants(1)) {
    results[1] = with_empty_windows(call, places_from(call, results[1], call.axis(0)), {});
  }
  return results;
}

Array average_pool(const Call& call) {
  const bool counts_pads = !call.flag("exclude-pad") && !call.flag("exclude_pad");
  Window window = window_of(call, list_in(call, "kernel"));
  // Where pads count and there are any, so does what rounding up lets a window reach beyond them.
  const bool is_padded = std::ranges::any_of(joined(window.before, window.after), std::identity());
  const bool pads_more = counts_pads && is_padded && rounding_of(call) != "floor";
  for (std::size_t i = 0; pads_more && i < window.image.size(); ++i) {
    window.after[i] += round_up(window.room(i), window.strides[i]) - window.room(i);
  }
  Settings settings = pool_settings(call, window);
  settings.emplace_back("count_include_pad", counts_pads);
  return with_empty_windows(call, onnx(call, "AveragePool", {call[0]}, settings),
                            filled(call[0].dtype(), {}, counts_pads ? 0 : NAN));
}

/// Windows that share out an axis, and so may overlap and differ in length.
struct Shares {
  Index input;
  Index output;

  Index longest() const { return input / output + (input % output == 0 ? 0 : 2); }
  Expr first(Expr fraction) const { return quotient(fraction * input, output); }
  Expr end(Expr fraction) const { return quotient((fraction + 1) * input + output - 1, output); }
};

std::vector<Shares> fractions_of(const Call& call) {
  const Shape image = image_of(call[0]);
  std::vector<Shares> all;
  for (const Index output : for_each_axis(call, integers_of(call[1]), 1)) {
    all.push_back({image[all.size()], output});
  }
  return all;
}

/// Joins the fractions of one axis after another.
Array join_shares(const Call& call, Array x, Join join) {
  for (Index axis = 2; const Shares& fractions : fractions_of(call)) {
    const auto length = [&](const Place& place) {
      return fractions.end(place[axis]) - fractions.first(place[axis]);
    };
    x = fold("pool", x.dtype(), resized(x.shape(), axis, fractions.output),
             {.join = join, .count = fractions.longest(), .own = length},
             [&](const Place& place, Expr step) {
               const Expr value = x.at(place.with(
                   axis, smaller(fractions.first(place[axis]) + step, fractions.input - 1)));
               return join == Join::sum ? value / convert(length(place), value.type()) : value;
             });
    ++axis;
  }
  return x;
}

Array adaptive_average(const Call& call) {
  if (count_of(integers_of(call[1])) == 1) return onnx(call, "GlobalAveragePool", {call[0]});
  return cast(join_shares(call, widened(call[0]), Join::sum), call[0].dtype());
}

Arrays adaptive_max(const Call& call) {
  const Array& x = call[0].make_cheap();
  const Array peaks = join_shares(call, x, Join::max);
  if (!call.wants(1)) return {peaks};
  const std::vector<Shares> all = fractions_of(call);
  Shape window;
  for (const Shares& fractions : all) window.push_back(fractions.longest());
  const Array first =
      fold("pool", DType::int64, peaks.shape(), {Join::min, count_of(window)},
           [&](const Place& place, Expr step) {
             Place own = place;
             for (Index i = 0; const Expr offset : place.kernel->unflatten(step, window)) {
               own.axes[2 + i] =
                   smaller(all[i].first(place[2 + i]) + offset, all[i].end(place[2 + i]) - 1);
               ++i;
             }
             return select(x.at(own) < peaks.at(place), x.size(),
                           place.kernel->flatten(own.axes, x.shape()));
           });
  return {peaks, places_from(call, first, 2)};
}

}  // namespace

Rules window_ops() {
  const Rule forward{"auto_pad dilations output_padding pads_begin pads_end strides", convolve};
  const Rule backward{forward.attributes, convolve_backward};
  return {{"AdaptiveAvgPool", {"", adaptive_average}},
          {"AdaptiveMaxPool", {"index_element_type", adaptive_max}},
          {"AvgPool",
           {"auto_pad dilations exclude-pad exclude_pad kernel pads_begin pads_end rounding_type "
            "strides",
            average_pool}},
          {"Convolution", forward},
          {"ConvolutionBackpropData", backward},
          {"GroupConvolution", forward},
          {"GroupConvolutionBackpropData", backward},
          {"MaxPool",
           {"auto_pad axis dilations index_element_type kernel pads_begin pads_end rounding_type "
            "strides",
            max_pool}}};
}

}  // namespace vicinal::imported::openvino
