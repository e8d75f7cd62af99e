#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

/// So that sums of a few sizes cannot overflow.
constexpr Index most_extent = Index{1} << 48;

Array constant_layer(const Call& call) {
  require(call.layer.attributes.size() == 1, "it must have one value");
  const auto& [name, value] = *call.layer.attributes.begin();
  if (value.tensor) return Array(value.tensor);
  const Array list = name.starts_with("value_int")
                         ? Array(Tensor::of(value.integers))
                         : cast(Array(Tensor::of(value.reals)), DType::float32);
  return name.ends_with('s') ? list : list.reshape({});
}

Array constant_of_shape(const Call& call) {
  const Tensor value = call.has("value") ? call.attribute("value").tensor : Tensor();
  const Shape shape = integers_of(call[0]);
  return value ? broadcast(Array(value).reshape({}), shape) : filled(DType::float32, shape, 0);
}

Array shape_layer(const Call& call) {
  const Index rank = call[0].rank();
  const auto place = [&](Index given) {
    return std::clamp<Index>(given < 0 ? given + rank : given, 0, rank);
  };
  const Index first = place(call.integer("start", 0));
  return Array(Tensor::of(
      part_of(call[0].shape(), first, std::max(first, place(call.integer("end", rank))))));
}

Array reshape_layer(const Call& call) {
  Shape shape = integers_of(call[1]);
  // Axes that are copied are left out of both counts, so that an empty one does not decide a -1.
  Shape from = call[0].shape();
  Shape to = shape;
  for (std::size_t axis = 0; axis < shape.size() && !call.flag("allowzero"); ++axis) {
    if (shape[axis] != 0) continue;
    shape[axis] = std::exchange(from[axis_in(static_cast<Index>(axis), call[0].rank())], 1);
    to[axis] = 1;
  }
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    to[free - shape.begin()] = 1;
    *free = count_of(from) / std::max<Index>(count_of(to), 1);
  }
  return call[0].reshape(shape);
}

Array flatten_layer(const Call& call) {
  const Array& x = call[0];
  const Index axis = call.integer("axis", 1) == x.rank() ? x.rank() : call.axis(1);
  return as_matrix(x, axis);
}

Array squeeze(const Call& call) {
  const Axes axes = axes_in(call.integers(1, "axes"), call[0].rank());
  const bool takes_all = !call.has(1) && !call.has("axes");
  Shape shape;
  for (Index axis = 0; const Index extent : call[0].shape()) {
    if (takes_all ? extent != 1 : std::ranges::count(axes, axis++) == 0) shape.push_back(extent);
  }
  return call[0].reshape(shape);
}

Array unsqueeze(const Call& call) {
  Axes axes = call.integers(1, "axes");
  axes = axes_in(axes, call[0].rank() + std::ssize(axes));
  std::ranges::sort(axes);
  Shape shape = call[0].shape();
  for (const Index axis : axes) shape.insert(shape.begin() + axis, 1);
  return call[0].reshape(shape);
}

Array transpose_layer(const Call& call) {
  Axes reversed = axes_from(0, call[0].rank());
  std::ranges::reverse(reversed);
  return transpose(call[0], call.integers("perm", reversed));
}

Array concat(const Call& call) {
  require(std::ranges::all_of(call.inputs, &Array::operator bool), "one of its inputs is missing");
  return concatenate(call.inputs, call.axis(0));
}

Arrays split(const Call& call) {
  const Index axis = call.axis(0);
  const Index extent = call[0].shape()[axis];
  const Index count = std::ssize(call.layer.outputs);
  std::vector<Index> sizes = call.integers(1, "split");
  for (Index first = 0; std::ssize(sizes) < count && !call.has(1) && !call.has("split");
       first += sizes.back()) {
    sizes.push_back(std::min(ceil_div(extent, count), extent - first));
  }
  Arrays parts;
  Index first = 0;
  for (const Index size : sizes) {
    require(size >= 0 && size <= extent - first, "{} entries cannot be split into {}", extent,
            to_string(sizes));
    parts.push_back(slice(call[0], axis, first, size));
    first += size;
  }
  require(first == extent, "{} entries cannot be split into {}", extent, to_string(sizes));
  return parts;
}

Array slice_layer(const Call& call) {
  Array x = call[0];
  const std::vector<Index> starts = call.integers(1, "starts");
  const std::vector<Index> ends = call.integers(2, "ends");
  const Axes axes = axes_in(
      call.has(3) ? integers_of(call[3]) : call.integers("axes", axes_from(0, std::ssize(starts))),
      x.rank());
  const std::vector<Index> steps =
      call.has(4) ? integers_of(call[4]) : std::vector<Index>(starts.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "its starts, ends, axes and steps differ in length");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index extent = x.shape()[axes[i]];
    const Index step = std::clamp(steps[i], -most_extent, most_extent);
    require(step != 0, "a step is 0");
    if (extent == 0) continue;
    const auto place = [&](Index given, Index least) {
      return std::clamp(given < 0 ? given + extent : given, least, step > 0 ? extent : extent - 1);
    };
    const Index first = place(starts[i], 0);
    const Index length = step > 0 ? place(ends[i], 0) - first : first - place(ends[i], -1);
    x = slice(x, axes[i], first, ceil_div(std::max<Index>(length, 0), std::abs(step)), step);
  }
  return x;
}

Array tile(const Call& call) {
  const Array& x = call[0];
  const std::vector<Index> repeats = integers_of(call[1]);
  require(std::ssize(repeats) == x.rank(), "it needs a count for each axis");
  Shape apart;
  Shape spread;
  Shape shape;
  for (Index axis = 0; const Index extent : x.shape()) {
    apart.insert(apart.end(), {1, extent});
    spread.insert(spread.end(), {repeats[axis], extent});
    shape.push_back(count_of({repeats[axis++], extent}));
  }
  return broadcast(x.reshape(apart), spread).reshape(shape);
}

Array pad_axis(Array x, Index axis, Index before, Index after, std::string_view mode,
               const Array& filler) {
  require(std::max(before, after) < most_extent && std::min(before, after) > -most_extent,
          "its pads are too large");
  const Index padded = x.shape()[axis] + before + after;
  // What is cut off is not repeated.
  if (mode != "constant") {
    const Index cut = std::max<Index>(-before, 0);
    x = slice(x, axis, cut, x.shape()[axis] - cut + std::min<Index>(after, 0));
    before += cut;
  }
  const Index extent = x.shape()[axis];
  if (padded == extent && before == 0) return x;
  require(extent > 0 || mode == "constant", "an axis without entries has none to repeat");
  const Index period = std::max<Index>(mode == "wrap" ? extent : 2 * extent - 2, 1);
  return {x.dtype(), resized(x.shape(), axis, padded),
          [=](const Place& place) {
            const Expr own = place[axis] - before;
            if (mode == "constant" || mode == "edge") {
              const Expr nearest = x.at(place.with(axis, clamped(own, extent)));
              return mode == "edge"
                         ? nearest
                         : select(is_within(own, extent), nearest, filler.at(place.of({})));
            }
            const Expr phase = modulo(own + round_up(before, period), period);
            return x.at(place.with(axis, mode == "wrap" ? phase : smaller(phase, period - phase)));
          },
          "pad"};
}

Array pad(const Call& call) {
  Array x = call[0];
  const std::vector<Index> pads = call.integers(1, "pads");
  const Axes axes = call.has(3) ? axes_in(integers_of(call[3]), x.rank()) : axes_from(0, x.rank());
  require(pads.size() == 2 * axes.size(), "it needs two pads for each axis");
  const Array filler = call.has(2) && call[2].size() > 0
                           ? call[2].reshape({})
                           : filled(x.dtype(), {}, call.real("value", 0));
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    x = pad_axis(x, axes[i], pads[i], pads[axes.size() + i], mode, filler);
  }
  return x;
}

Array crop_or_pad(const Call& call) {
  Array x = call[0];
  const Axes axes = axes_in(call.integers("axes", axes_from(0, x.rank())), x.rank());
  const Shape sizes = integers_of(call[1]);
  require(sizes.size() == axes.size() && count_of(sizes) >= 0, "it needs a size for each axis");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index more = sizes[i] - x.shape()[axes[i]];
    x = pad_axis(x, axes[i], more / 2, more - more / 2, "constant", filled(x.dtype(), {}, 0));
  }
  return x;
}

Array range(const Call& call) {
  const Array start = call[0].reshape({});
  const Array delta = call[2].reshape({});
  // Only the count is a matter for the plan.
  const auto exact = [](const Array& x) {
    return is_real(x.dtype()) ? cast(x, DType::float64) : widest(x);
  };
  const Array span = cast(exact(call[1].reshape({})) - exact(start), DType::float64);
  const double steps = std::ceil(reals_of(span / cast(delta, DType::float64)).front());
  require(std::isfinite(steps) && steps < most_extent, "its range has no end");
  const Array numbers = counting({static_cast<Index>(std::max(steps, 0.0))}, 0);
  return map({start, delta, numbers}, start.dtype(),
             [](auto of) { return of[0] + convert(of[2], of[1].type()) * of[1]; });
}

Array eye_like(const Call& call) {
  const Shape& shape = call[0].shape();
  require(shape.size() == 2, "its input must be a matrix");
  return cast(
      {DType::boolean, shape,
       [k = call.integer("k", 0)](const Place& place) { return equal(place[1] - place[0], k); }},
      call.dtype("dtype", call[0].dtype()));
}

Array triangle(const Call& call) {
  const Array& x = call[0];
  const Array diagonal =
      counting(x.shape(), axis_in(-1, x.rank())) - counting(x.shape(), axis_in(-2, x.rank()));
  return map({x, diagonal, call.has(1) ? call[1].reshape({}) : filled(DType::int64, {}, 0)},
             x.dtype(), [is_upper = call.flag("upper", true)](auto of) {
               return select(is_upper ? of[1] >= of[2] : of[1] <= of[2], of[0], 0);
             });
}

Array move_blocks(const Call& call) {
  const Array& x = call[0];
  const Index side = call.integer("blocksize");
  require(x.rank() == 4 && side > 0 && side < 1 << 16, "it needs four axes and a block size");
  const bool is_dcr = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  const auto [n, c, h, w] = std::array{x.shape()[0], x.shape()[1], x.shape()[2], x.shape()[3]};
  if (call.layer.type == "SpaceToDepth") {
    const Array blocks = x.reshape({n, c, h / side, side, w / side, side});
    return transpose(blocks, is_dcr ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4})
        .reshape({n, count_of({c, side, side}), h / side, w / side});
  }
  const Index depth = c / side / side;
  const Array blocks =
      x.reshape(is_dcr ? Shape{n, side, side, depth, h, w} : Shape{n, depth, side, side, h, w});
  return transpose(blocks, is_dcr ? Axes{0, 3, 4, 1, 5, 2} : Axes{0, 1, 4, 2, 5, 3})
      .reshape({n, depth, count_of({h, side}), count_of({w, side})});
}

}  // namespace

Rules shape_rules() {
  return {{"CenterCropPad", {"axes", crop_or_pad}},
          {"Concat", {"axis", concat}},
          {"Constant", {"value value_float value_floats value_int value_ints", constant_layer}},
          {"ConstantOfShape", {"value", constant_of_shape}},
          {"DepthToSpace", {"blocksize mode", move_blocks}},
          {"Expand",
           {"",
            [](const Call& call) {
              return broadcast(call[0], broadcast_shape(call[0].shape(), integers_of(call[1])));
            }}},
          {"EyeLike", {"dtype k", eye_like}},
          {"Flatten", {"axis", flatten_layer}},
          {"Identity", {"", [](const Call& call) { return call[0]; }}},
          {"Pad", {"mode pads value", pad}},
          {"Range", {"stash_type", range}},
          {"Reshape", {"allowzero", reshape_layer}},
          {"Shape", {"start end", shape_layer}},
          {"Size",
           {"",
            [](const Call& call) {
              return Array(Tensor::of(std::vector{call[0].size()})).reshape({});
            }}},
          {"Slice", {"axes ends starts", slice_layer}},
          {"SpaceToDepth", {"blocksize mode", move_blocks}},
          {"Split", {"axis split num_outputs", split}},
          {"Squeeze", {"axes", squeeze}},
          {"Tile", {"", tile}},
          {"Transpose", {"perm", transpose_layer}},
          {"Trilu", {"upper", triangle}},
          {"Unsqueeze", {"axes", unsqueeze}}};
}

}  // namespace vicinal::imported
