// Convolution and pooling: their attributes, and pooling as reductions over a view of all windows.
#include <algorithm>
#include <cmath>
#include <utility>

#include "vicinal/import/convolution.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {
namespace {

std::vector<Index> setting(const Call& call, const char* name, std::size_t count, Index fallback) {
  const std::vector<Index> values = call.integers(name, std::vector<Index>(count, fallback));
  const auto is_valid = [&](Index value) { return value >= fallback && value < 1 << 24; };
  require(values.size() == count && std::ranges::all_of(values, is_valid),
          "its {} {} do not fit its input", name, to_string(values));
  return values;
}

std::string_view padding_of(const Call& call) {
  return call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

/// As the attributes state them, without their outputs.
Slides stated_slides(const Call& call, const Shape& window) {
  const Shape image = part_of(call[0].shape(), 2, call[0].rank());
  const std::size_t axes = image.size();
  require(window.size() == axes &&
              std::ranges::all_of(window, [](Index size) { return size > 0 && size < 1 << 24; }),
          "a window of {} does not fit an input of shape {}", to_string(window),
          to_string(call[0].shape()));
  const auto strides = setting(call, "strides", axes, 1);
  const auto dilations = setting(call, "dilations", axes, 1);
  const auto pads =
      padding_of(call) == "NOTSET" ? setting(call, "pads", 2 * axes, 0) : Shape(2 * axes);
  Slides slides;
  for (std::size_t i = 0; i < axes; ++i) {
    slides.push_back({image[i], window[i], strides[i], dilations[i], pads[i], pads[axes + i]});
  }
  return slides;
}

Slides forward_slides(const Call& call, const Shape& window) {
  Slides slides = stated_slides(call, window);
  for (Slide& slide : slides) {
    if (padding_of(call).starts_with("SAME")) {
      const Index total = std::max<Index>(
          (ceil_div(slide.input, slide.stride) - 1) * slide.stride + slide.reach() - slide.input,
          0);
      slide.before = padding_of(call) == "SAME_UPPER" ? total / 2 : total - total / 2;
      slide.after = total - slide.before;
    }
    const bool rounds_up = call.flag("ceil_mode") && padding_of(call) == "NOTSET";
    const Index room = slide.input + slide.before + slide.after - slide.reach() +
                       (rounds_up ? slide.stride - 1 : 0);
    require(room >= 0, "its window is larger than its input of shape {}",
            to_string(call[0].shape()));
    slide.output = room / slide.stride + 1;
    if (rounds_up && (slide.output - 1) * slide.stride >= slide.input + slide.before) {
      --slide.output;
    }
  }
  return slides;
}

Slides transposed_slides(const Call& call, const Shape& window) {
  Slides slides = stated_slides(call, window);
  const auto extra = setting(call, "output_padding", slides.size(), 0);
  Shape wanted = call.integers("output_shape");
  if (wanted.size() > slides.size()) {
    wanted.erase(wanted.begin(), wanted.end() - std::ssize(slides));
  }
  require(wanted.empty() || (wanted.size() == slides.size() && count_of(wanted) >= 0),
          "its output_shape does not fit its input");
  for (std::size_t i = 0; Slide& slide : slides) {
    const Index whole =
        count_of({slide.input, slide.stride}) - slide.stride + extra[i] + slide.reach();
    slide.output = whole - slide.before - slide.after;
    if (!wanted.empty() || padding_of(call).starts_with("SAME")) {
      slide.output = wanted.empty() ? slide.input * slide.stride : wanted[i];
      const Index total = std::max<Index>(whole - slide.output, 0);
      slide.before = padding_of(call) == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    ++i;
  }
  return slides;
}

void require_weights_fit(const Call& call, const Shape& weights, bool is_transposed) {
  const Index groups = call.integer("group", 1);
  const Index channels = call[0].shape()[1];
  require(groups > 0 && channels % groups == 0 && weights[0] % groups == 0 &&
              (is_transposed ? weights[0] == channels : weights[1] == channels / groups),
          "weights of shape {} in {} groups do not fit an input of shape {}", to_string(weights),
          groups, to_string(call[0].shape()));
}

Array in_groups(const Call& call) {
  require(call[1].dtype() == call[0].dtype(), "its input and weights are of different types");
  const Index groups = call.integer("group", 1);
  const Shape& shape = call[1].shape();
  return call[1].reshape(joined({groups}, resized(shape, 0, shape[0] / groups)));
}

Array with_bias(const Call& call, const Array& y) {
  return call.has(2) ? y + broadcast(along(call[2], 1, y.rank()), y.shape()) : y;
}

Array convolve(const Call& call) {
  const Slides slides = convolution_slides(call, call[1].shape());
  const std::optional<Quantized> weights = as_dequantized(Sketch(call[1]));
  const std::optional<Quantized> image = weights ? as_dequantized(Sketch(call[0])) : std::nullopt;
  if (!image || !weights || image->scales.size() != 1 || image->zeros.size() != 1 ||
      !std::ranges::all_of(axes_from(1, call[1].rank()),
                           [&](Index axis) { return weights->is_uniform_along(axis); })) {
    return with_bias(call, convolution(call[0], in_groups(call), slides));
  }
  const Array sums = integer_convolution(*image, *weights, call.integer("group", 1), slides);
  return with_bias(call, cast(scaled(sums, image->scales, along(weights->scales, 1, sums.rank())),
                              call[0].dtype()));
}

Array convolve_transposed(const Call& call) {
  const Slides slides = transposed_slides(call, part_of(call[1].shape(), 2, call[1].rank()));
  require_weights_fit(call, call[1].shape(), /*is_transposed=*/true);
  return with_bias(call, transposed_convolution(call[0], swapped(in_groups(call), 1, 2), slides));
}

/// Joins each window of `windows_of`.
Array join_windows(const Array& windows, const Slides& slides, Join join) {
  const Array joins = reduce(windows, axes_from(2, 2 + std::ssize(slides)), join);
  return joins.reshape(joined(part_of(windows.shape(), 0, 2), shape_of(slides, &Slide::output)));
}

/// A CPU pays for the places of every tap, so there it goes along one axis at a time.
Array pooled(Array x, const Slides& slides, double outside, Join join) {
  const Stage* stage = Sketch(x).stage();
  if (stage == nullptr || stage->context().on_gpu()) {
    return join_windows(windows_of(x, slides, outside), slides, join);
  }
  for (std::size_t axis = 0; axis < slides.size(); ++axis) {
    Slides one;
    for (const Index extent : part_of(x.shape(), 2, x.rank())) {
      one.push_back(one.size() == axis ? slides[axis] : Slide{extent, 1, 1, 1, 0, 0, extent});
    }
    x = join_windows(windows_of(x, one, outside), one, join);
  }
  return x;
}

Arrays max_pool(const Call& call) {
  const Array& x = call[0];
  const Slides slides = forward_slides(call, call.integers("kernel_shape"));
  const Array peaks = pooled(x, slides, -HUGE_VAL, Join::max);
  if (!call.wants(1)) return {peaks};

  // The first peak of each window is found by rows, whichever order its place is then given in.
  const Array windows = windows_of(x, slides, -HUGE_VAL);
  const Array numbers = windows_of(counting({x.size()}, 0).reshape(x.shape()), slides, 0x1p62);
  const Array spread = peaks.reshape(joined(
      joined(part_of(x.shape(), 0, 2), Shape(slides.size(), 1)), shape_of(slides, &Slide::output)));
  const Array first =
      join_windows(map({windows, spread, numbers}, DType::int64,
                       [](auto of) { return select(of[0] < of[1], Index{1} << 62, of[2]); }),
                   slides, Join::min);
  if (!call.flag("storage_order")) return {peaks, first};
  return {peaks, map(first, [shape = x.shape()](Expr position) {
            Shape reversed = shape;
            std::vector<Expr> place = position.builder->unflatten(position, shape);
            std::reverse(place.begin() + 2, place.end());
            std::reverse(reversed.begin() + 2, reversed.end());
            return position.builder->flatten(place, reversed);
          })};
}

Array average_pool(const Call& call) {
  const Slides slides = forward_slides(call, call.integers("kernel_shape"));
  const Array x = widened(call[0]);
  Slides counted = slides;
  for (Slide& slide : counted) {
    const bool overhangs = (slide.output - 1) * slide.stride + slide.reach() >
                           slide.input + slide.before + slide.after;
    require(!overhangs || slide.dilation == 1 || !call.flag("count_include_pad"),
            "Vicinal lacks dilations with ceil_mode and count_include_pad, on which ONNX and its "
            "runtime disagree");
    if (call.flag("count_include_pad")) slide.input += std::exchange(slide.before, 0) + slide.after;
  }
  const Array ones = filled(x.dtype(), joined({1, 1}, shape_of(counted, &Slide::input)), 1);
  return cast(pooled(x, slides, 0, Join::sum) / pooled(ones, counted, 0, Join::sum),
              call[0].dtype());
}

Array lp_pool(const Call& call) {
  const Index p = call.integer("p", 2);
  require(p > 0, "its p must be positive");
  const auto raised = [](const Array& x, double power) {
    return map(x, [power](Expr value) {
      return apply(Code::power, larger(value, -value), like(value, power));
    });
  };
  const Array powers = raised(widened(call[0]), static_cast<double>(p));
  const auto sums = [&] {
    if (call.layer.type == "GlobalLpPool") {
      return reduce(powers, axes_from(2, powers.rank()), Join::sum);
    }
    const Slides slides = forward_slides(call, call.integers("kernel_shape"));
    return pooled(powers, slides, 0, Join::sum);
  };
  return cast(raised(sums(), 1 / static_cast<double>(p)), call[0].dtype());
}

Array global_pool(const Call& call) {
  const Axes image = axes_from(2, call[0].rank());
  return call.layer.type == "GlobalMaxPool" ? reduce(call[0], image, Join::max)
                                            : cast(mean(call[0], image), call[0].dtype());
}

Array local_response_norm(const Call& call) {
  const Array x = widened(call[0]).make_cheap();
  const Index size = call.integer("size");
  const Index channels = part_of(x.shape(), 0, 2).back();
  require(size > 0 && size < 1 << 24, "its size is out of range");
  const Array squares =
      fold("sum", x.dtype(), x.shape(), {Join::sum, size}, [&](const Place& place, Expr step) {
        const Expr channel = place[1] + step - (size - 1) / 2;
        const Expr value = x.at(place.with(1, clamped(channel, channels)));
        return select(is_within(channel, channels), value * value, 0);
      });
  const double scale = call.real("alpha", 1e-4) / static_cast<double>(size);
  return cast(map(x, squares,
                  [scale, beta = call.real("beta", 0.75), bias = call.real("bias", 1)](Expr value,
                                                                                       Expr sum) {
                    return value / apply(Code::power, sum * scale + bias, like(sum, beta));
                  }),
              call[0].dtype());
}

}  // namespace

Slides convolution_slides(const Call& call, const Shape& weights) {
  const Slides slides = forward_slides(call, part_of(weights, 2, std::ssize(weights)));
  require_weights_fit(call, weights, /*is_transposed=*/false);
  return slides;
}

Rules window_rules() {
  return {
      {"AveragePool",
       {"auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", average_pool}},
      {"Conv", {"auto_pad dilations group kernel_shape pads strides", convolve}},
      {"ConvTranspose",
       {"auto_pad dilations group kernel_shape output_padding output_shape pads strides",
        convolve_transposed}},
      {"GlobalAveragePool", {"", global_pool}},
      {"GlobalLpPool", {"p", lp_pool}},
      {"GlobalMaxPool", {"", global_pool}},
      {"LRN", {"alpha beta bias size", local_response_norm}},
      {"LpPool", {"auto_pad ceil_mode dilations kernel_shape p pads strides", lp_pool}},
      {"MaxPool",
       {"auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pool}}};
}

}  // namespace vicinal::imported
