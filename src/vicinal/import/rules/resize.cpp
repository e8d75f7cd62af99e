// One axis at a time: the host works out, for each output, which inputs it mixes and by how much.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

struct Stretch {
  Index axis;
  Index input;
  Index output;
  double scale;
  double from = 0;  ///< the region of interest, as fractions of the axis
  double to = 1;
};

std::string_view transformation_of(const Call& call) {
  if (call.opset < 11) return "asymmetric";
  return call.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

/// A scale of 0.7 is a little less as a float, and only a float's rounding makes 7 of ten times it.
double as_float(double value) {
  return std::abs(value) < 0x1p24 ? static_cast<float>(value) : value;
}

double source_of(Index place, const Stretch& along, std::string_view transformation) {
  const auto x = static_cast<double>(place);
  const auto last = static_cast<double>(along.input - 1);
  const double length = along.scale * static_cast<double>(along.input);
  const auto gaps = static_cast<double>(along.output - 1);
  const bool is_single = along.output == 1;
  if (transformation == "asymmetric") return as_float(x / along.scale);
  if (transformation == "tf_half_pixel_for_nn") return as_float((x + 0.5) / along.scale);
  if (transformation == "align_corners") return is_single ? 0 : x * last / gaps;
  if (transformation == "tf_crop_and_resize") {
    return last * std::lerp(along.from, along.to, is_single ? 0.5 : x / gaps);
  }
  if (transformation == "pytorch_half_pixel" && is_single) return 0;
  const double offset = (last + 1) / 2 * (1 - static_cast<double>(along.output) / length);
  return as_float((x + 0.5) / along.scale) - 0.5 +
         (transformation == "half_pixel_symmetric" ? offset : 0);
}

double nearest_to(double source, std::string_view rounding) {
  if (rounding == "floor") return std::floor(source);
  if (rounding == "ceil") return std::ceil(source);
  return rounding == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
}

/// Keys's kernel.
double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

Array nearest_along(const Call& call, const Array& x, const Stretch& along,
                    const std::vector<double>& sources) {
  std::string_view rounding =
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  // These opsets do not say, so this is what ONNX Runtime does.
  if (call.opset < 11) rounding = along.scale < 1 ? "ceil" : "floor";
  std::vector<Index> places;
  places.reserve(sources.size());
  for (const double source : sources) {
    places.push_back(
        std::clamp<Index>(std::llround(nearest_to(source, rounding)), 0, along.input - 1));
  }
  return {x.dtype(), resized(x.shape(), along.axis, along.output),
          [x, axis = along.axis, table = Array(Tensor::of(places))](const Place& place) {
            return x.at(place.with(axis, table.at(place.of({place[axis]}))));
          },
          "resize"};
}

Array mix_along(const Call& call, const Array& x, const Stretch& along,
                const std::vector<double>& sources, bool is_cubic) {
  const double squeeze = call.flag("antialias") ? std::min(along.scale, 1.0) : 1;
  const auto radius = static_cast<Index>(std::ceil((is_cubic ? 2 : 1) / squeeze));
  const double a = call.real("cubic_coeff_a", -0.75);
  const bool excludes_outside = call.flag("exclude_outside");
  std::vector<Index> places;
  std::vector<double> weights;
  for (const double source : sources) {
    const Index first = std::llround(std::floor(source)) + 1 - radius;
    for (Index place = first; place < first + 2 * radius; ++place) {
      const double distance = std::abs(static_cast<double>(place) - source) * squeeze;
      places.push_back(std::clamp<Index>(place, 0, along.input - 1));
      weights.push_back(excludes_outside && place != places.back() ? 0
                        : is_cubic                                 ? cubic_weight(distance, a)
                                                                   : std::max(1 - distance, 0.0));
    }
    const std::span own(weights.end() - 2 * radius, weights.end());
    const double total = std::accumulate(own.begin(), own.end(), 0.0);
    for (double& weight : own) weight /= total == 0 ? 1 : total;
  }
  const Shape taps{along.output, 2 * radius};
  const Array table = Array(Tensor::of(places)).reshape(taps);
  const Array factors = cast(Array(Tensor::of(weights)), x.dtype()).reshape(taps).store();
  return fold("resize", x.dtype(), resized(x.shape(), along.axis, along.output),
              {Join::sum, 2 * radius}, [&](const Place& place, Expr step) {
                const Place tap = place.of({place[along.axis], step});
                return factors.at(tap) * x.at(place.with(along.axis, table.at(tap)));
              });
}

Index output_for(double length) {
  require(length >= 0 && length < 0x1p31, "its output would be too large");
  return static_cast<Index>(length);
}

std::vector<Stretch> stretches_of(const Call& call) {
  const Array& x = call[0];
  const Axes axes = axes_in(call.integers("axes", axes_from(0, x.rank())), x.rank());
  const bool has_sizes = call.has(3) && call[3].size() > 0;
  const std::vector<double> wanted = call.has("scales") ? call.attribute("scales").reals
                                                        : reals_of(call[call.opset < 11 ? 1
                                                                        : has_sizes     ? 3
                                                                                        : 2]);
  const std::vector<double> region =
      transformation_of(call) == "tf_crop_and_resize" ? reals_of(call[1]) : std::vector<double>();
  require(wanted.size() == axes.size() && (region.empty() || region.size() == 2 * axes.size()),
          "its scales, sizes or region do not fit its axes");
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index input = x.shape()[axes[i]];
    const auto length = static_cast<double>(input);
    stretches.push_back({axes[i], input,
                         output_for(has_sizes ? wanted[i] : as_float(wanted[i] * length)),
                         has_sizes ? wanted[i] / length : wanted[i]});
    if (!region.empty()) {
      std::tie(stretches[i].from, stretches[i].to) = std::pair(region[i], region[axes.size() + i]);
    }
  }
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!has_sizes || policy == "stretch" || axes.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& along : stretches) {
    along.scale = policy == "not_larger" ? least.scale : most.scale;
    along.output = output_for(along.scale * static_cast<double>(along.input) + 0.5);
  }
  return stretches;
}

Array resize(const Call& call) {
  const std::string_view mode = call.choice("mode", {"nearest", "linear", "cubic"});
  const std::string_view transformation = transformation_of(call);
  const DType dtype = call[0].dtype();
  Array x = mode == "nearest" || dtype == DType::float64 ? call[0] : cast(call[0], DType::float32);
  Array is_inside = filled(DType::int64, {}, 1);
  for (const Stretch& along : stretches_of(call)) {
    if (along.output == along.input && (along.scale == 1 || along.input == 0) && along.from == 0 &&
        along.to == 1) {
      continue;
    }
    require(along.input > 0 && along.output > 0, "it cannot resize an axis to or from nothing");
    require_host_bytes(along.output * 128);
    std::vector<double> sources;
    std::vector<Index> inside;
    for (Index place = 0; place < along.output; ++place) {
      const double source = source_of(place, along, transformation);
      require(std::abs(source) < 0x1p40, "its region lies far outside its input");
      sources.push_back(source);
      inside.push_back(source >= 0 && source <= static_cast<double>(along.input - 1) ? 1 : 0);
    }
    x = mode == "nearest" ? nearest_along(call, x.make_cheap(), along, sources)
                          : mix_along(call, x.make_cheap(), along, sources, mode == "cubic");
    is_inside = is_inside * imported::along(Array(Tensor::of(inside)), along.axis, x.rank());
  }
  if (transformation == "tf_crop_and_resize") {
    x = map(x, is_inside, [outside = call.real("extrapolation_value", 0)](Expr value, Expr inside) {
      return select(inside, value, outside);
    });
  }
  if (is_real(dtype) || mode == "nearest") return cast(x, dtype);
  const double values = std::ldexp(1, static_cast<int>(8 * size_of(dtype)));
  const double least = is_unsigned(dtype) ? 0 : -values / 2;
  return map({x}, dtype, [=](auto of) {
    return larger(smaller(apply(Code::round, convert(of[0], Number::f64)), least + values - 1),
                  least);
  });
}

}  // namespace

Rules resize_rules() {
  return {{"Resize",
           {"antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
            "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
            resize}},
          {"Upsample", {"mode scales", resize}}};
}

}  // namespace vicinal::imported
