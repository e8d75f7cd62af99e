// Images read at places that the data choose.
#include <cmath>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

/// One of the pixels that a sample mixes, along one axis.
struct Tap {
  Expr place;
  Expr weight;
};

Tap tap_at(Expr source, Expr number, Index taps) {
  constexpr Index far = Index{1} << 30;
  const Expr near = larger(smaller(source, far), -far);
  const Expr place =
      apply(taps == 1 ? Code::round : Code::floor, near) + convert(number, near.type()) - taps / 4;
  const Expr whole = larger(smaller(convert(place, Number::i64), 2 * far), -2 * far);
  const Expr gap = larger(near - place, place - near);
  if (taps < 4) return {whole, taps == 1 ? like(gap, 1) : 1 - gap};
  constexpr double a = -0.75;  // of Keys's kernel
  return {whole, select(gap < 1, ((a + 2) * gap - (a + 3)) * gap * gap + 1,
                        a * (((gap - 5) * gap + 8) * gap - 4))};
}

/// In the centres of the outer pixels, or else in their outer sides.
Expr reflected(Expr place, Index extent, bool aligns_corners) {
  const Index period = std::max<Index>(2 * extent - (aligns_corners ? 2 : 0), 1);
  const Expr phase = modulo(place + round_up(Index{1} << 31, period), period);
  return smaller(phase, period - (aligns_corners ? 0 : 1) - phase);
}

Array sample_grid(const Call& call) {
  const Index axes = call[0].rank() - 2;
  require(axes > 0 && axes < 8 && call[1].rank() == axes + 2 && call[1].shape().back() == axes &&
              call[1].shape()[0] == call[0].shape()[0],
          "its grid does not fit its input");
  const Array x = (is_real(call[0].dtype()) ? widened(call[0]) : cast(call[0], DType::float64));
  const Array grid = cast(call[1], x.make_cheap().dtype()).make_cheap();
  const std::string_view mode =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns = call.flag("align_corners");
  const Shape window(axes, mode == "nearest" ? 1 : mode.ends_with("cubic") ? 4 : 2);
  const auto term = [&](const Place& place, Expr step) {
    const std::vector<Expr> numbers = place.kernel->unflatten(step, window);
    const Place point = place.part(0, 1) + place.part(2, axes + 2);
    Place own = place.part(0, 2);
    Expr weight = place.kernel->real(1, ir::number_for(x.dtype()));
    Expr is_inside = place.whole(1);
    for (Index i = 0; i < axes; ++i) {
      const Index extent = x.shape()[2 + i];
      const Expr share = (grid.at(point + place.of({place.whole(axes - 1 - i)})) + 1) / 2;
      const Tap tap =
          tap_at(aligns ? share * (extent - 1) : share * extent - 0.5, numbers[i], window[i]);
      weight = weight * tap.weight;
      if (padding == "zeros") is_inside = is_inside & is_within(tap.place, extent);
      own.axes.push_back(clamped(
          padding == "reflection" ? reflected(tap.place, extent, aligns) : tap.place, extent));
    }
    return select(is_inside, weight * x.at(own), 0);
  };
  const Shape shape = joined(part_of(x.shape(), 0, 2), part_of(grid.shape(), 1, axes + 1));
  return cast(fold("sample", x.dtype(), shape, {Join::sum, count_of(window)}, term),
              call[0].dtype());
}

Array affine_grid(const Call& call) {
  const Array theta = widened(call[0]).make_cheap();
  const Shape size = integers_of(call[1]);
  const Index axes = std::ssize(size) - 2;
  require(axes > 0 && theta.shape() == Shape{size[0], axes, axes + 1},
          "its matrices do not fit its size");
  const auto element = [=, aligns = call.flag("align_corners")](const Place& place) {
    const auto factor = [&](Index column) {
      return theta.at(place.of({place[0], place[axes + 1], place.whole(column)}));
    };
    Expr sum = factor(axes);
    for (Index i = 0; i < axes; ++i) {
      const Index extent = size[2 + i];
      const Expr from_centre = convert(2 * place[1 + i] + 1 - extent, sum.type());
      sum =
          sum + factor(axes - 1 - i) * from_centre / std::max<Index>(extent - (aligns ? 1 : 0), 1);
    }
    return sum;
  };
  const Shape shape = joined(joined({size[0]}, part_of(size, 2, axes + 2)), {axes});
  return cast({theta.dtype(), shape, element, "grid"}, call[0].dtype());
}

/// A bin of a region along one axis, which is sampled at `count` places.
struct Bin {
  Expr start;
  Expr size;
  Expr count;
};

Array align_regions(const Call& call) {
  require(call[0].rank() == 4 && call[1].shape() == Shape{call[2].size(), 4},
          "it needs an image of four axes, and four sides and an image's index for each region");
  const Array x = widened(call[0]).make_cheap();
  const Array sides = cast(call[1], x.dtype()).make_cheap();
  const Array images = checked_indices(call, call[2].reshape({call[2].size()}), x.shape()[0]);
  const Shape shape{images.size(), x.shape()[1], call.integer("output_height", 1),
                    call.integer("output_width", 1)};
  const bool is_centred =
      call.opset >= 16 && call.choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const bool takes_max = call.choice("mode", {"avg", "max"}) == "max";
  constexpr Index most_samples = 1 << 12;
  const Index ratio = std::min(call.integer("sampling_ratio", 0), most_samples);
  const auto bin = [=, scale = call.real("spatial_scale", 1)](const Place& place, Index axis) {
    const auto side = [&](Index which) {
      return sides.at(place.of({place[0], place.whole(which)})) * scale - (is_centred ? 0.5 : 0);
    };
    const Expr span = side(5 - axis) - side(3 - axis);
    const Expr size = (is_centred ? span : larger(span, 1)) / shape[axis];
    const Expr count = ratio > 0
                           ? place.whole(ratio)
                           : clamped(convert(apply(Code::ceil, size), Number::i64), most_samples);
    return Bin{side(3 - axis) + convert(place[axis], size.type()) * size, size, count};
  };
  const auto samples = [bin](const Place& place) {
    return bin(place, 2).count * bin(place, 3).count;
  };
  // Each step is one corner of a sample, since ONNX takes the largest of the weighted corners.
  const auto term = [&](const Place& place, Expr step) {
    Place own = place.with(0, images.at(place.part(0, 1)));
    Expr weight = place.kernel->real(1, ir::number_for(x.dtype()));
    Expr is_inside = place.whole(1);
    Expr sample = quotient(step, 4);
    for (const Index axis : {3, 2}) {
      const auto [start, size, count] = bin(place, axis);
      const Index extent = x.shape()[axis];
      const Expr number = convert(apply(Code::remainder, sample, count), size.type());
      const Expr source = start + (number + 0.5) * size / convert(count, size.type());
      const Tap tap =
          tap_at(larger(smaller(source, extent - 1), 0), modulo(quotient(step, 4 - axis), 2), 2);
      is_inside = is_inside & (source >= -1) & (source <= extent);
      weight = weight * tap.weight;
      own.axes[axis] = clamped(tap.place, extent);
      sample = sample / count;
    }
    return select(is_inside, weight * x.at(own), 0);
  };
  const Steps steps{.join = takes_max ? Join::max : Join::sum,
                    .count = 16,
                    .own = [&](const Place& place) { return 4 * samples(place); }};
  const Array y =
      map(fold("sample", x.dtype(), shape, steps, term), Array(DType::int64, shape, samples),
          [=](Expr all, Expr count) {
            return select(count > 0, takes_max ? all : all / convert(count, all.type()), 0);
          });
  return cast(y, call[0].dtype());
}

}  // namespace

Rules sampling_rules() {
  return {{"AffineGrid", {"align_corners", affine_grid}},
          {"GridSample", {"align_corners mode padding_mode", sample_grid}},
          {"RoiAlign",
           {"coordinate_transformation_mode mode output_height output_width sampling_ratio "
            "spatial_scale",
            align_regions}}};
}

}  // namespace vicinal::imported
