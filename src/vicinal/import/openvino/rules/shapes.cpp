#include <algorithm>
#include <limits>
#include <utility>

#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

Array broadcast_layer(const Call& call) {
  const std::string_view mode = call.choice("mode", {"numpy", "bidirectional", "explicit", "none"});
  if (mode == "bidirectional") return onnx(call, "Expand", {call[0], call[1]});
  const Shape shape = integers_of(call[1]);
  if (mode == "numpy") return broadcast(call[0], shape);
  const Axes axes = axes_in(integers_of(call[2]), std::ssize(shape));
  require(std::ssize(axes) == call[0].rank() && std::ranges::is_sorted(axes),
          "it needs a place for each axis of its input, in order");
  Shape placed(shape.size(), 1);
  for (Index i = 0; const Index axis : axes) placed[axis] = call[0].shape()[i++];
  return broadcast(call[0].reshape(placed), shape);
}

/// An axis that has more than one entry stays.
Array squeeze(const Call& call) {
  if (!call.has(1) || call[1].size() == 0) return onnx(call, "Squeeze", {call[0]});
  Axes axes = axes_at(call, 1);
  std::erase_if(axes, [&](Index axis) { return call[0].shape()[axis] != 1; });
  return onnx(call, "Squeeze", {call[0], list_of(axes)});
}

Array transpose_layer(const Call& call) {
  return call[1].size() == 0 ? onnx(call, "Transpose", {call[0]})
                             : transpose(call[0], integers_of(call[1]));
}

Arrays split_into(const Call& call, std::vector<Index> sizes) {
  const Index axis = axis_in(call.integer(1), call[0].rank());
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
    Index left = call[0].shape()[axis];
    for (const Index size : sizes) left -= std::clamp<Index>(size, 0, left);
    *rest = left;
  }
  return onnx_outputs(call, "Split", {call[0], list_of(sizes)}, {{"axis", axis}}, sizes.size());
}

Arrays split(const Call& call) {
  const Index count = call.integer("num_splits");
  require(count > 0 && count == std::ssize(call.layer.outputs), "it needs an output for each part");
  const Index extent = call[0].shape()[axis_in(call.integer(1), call[0].rank())];
  return split_into(call, std::vector(count, extent / count));
}

/// By the start, stop, step and perhaps axes that are the inputs from `first` on.
Array sliced(const Call& call, const Array& x, std::size_t first) {
  const Array axes = call.has(first + 3) ? call[first + 3] : Array();
  return onnx(call, "Slice", {x, call[first], call[first + 1], axes, call[first + 2]});
}

Array scatter_slice(const Call& call) {
  const Index size = call[0].size();
  const Array places = sliced(call, counting({size}, 0).reshape(call[0].shape()), 2);
  require(places.shape() == call[1].shape(), "its updates do not fit its slice");
  return onnx(call, "ScatterElements",
              {call[0].reshape({size}), places.reshape({places.size()}),
               call[1].reshape({places.size()})})
      .reshape(call[0].shape());
}

bool is_set(const Call& call, const char* name, std::size_t item) {
  const std::vector<Index> mask = list_in(call, name);
  return item < mask.size() && mask[item] != 0;
}

struct Stride {
  Index begin;
  Index end;
  Index step;
};

/// A mask leaves an end open.
Array sliced_by_item(const Call& call, const Array& x, Index axis, std::size_t item,
                     Stride stride) {
  constexpr Index far = std::numeric_limits<Index>::max();
  const Index onward = stride.step > 0 ? far : -far;
  if (is_set(call, "begin_mask", item)) stride.begin = -onward;
  if (is_set(call, "end_mask", item)) stride.end = onward;
  return onnx(
      call, "Slice",
      {x, list_of({stride.begin}), list_of({stride.end}), list_of({axis}), list_of({stride.step})});
}

/// Each entry of its lists is one item between the brackets of NumPy's indexing.
Array strided_slice(const Call& call) {
  const std::vector<Index> begins = integers_of(call[1]);
  const std::vector<Index> ends = integers_of(call[2]);
  const std::vector<Index> steps = call.has(3) ? integers_of(call[3]) : Shape(begins.size(), 1);
  require(ends.size() == begins.size() && steps.size() == begins.size(),
          "its begins, ends and strides differ in length");
  Index spanned = call[0].rank();
  for (std::size_t i = 0; i < begins.size(); ++i) {
    if (!is_set(call, "ellipsis_mask", i) && !is_set(call, "new_axis_mask", i)) --spanned;
  }
  require(spanned >= 0, "it slices more axes than its input has");

  Array x = call[0];
  Shape shape;
  Index axis = 0;
  for (std::size_t i = 0; i < begins.size(); ++i) {
    if (is_set(call, "ellipsis_mask", i)) {
      shape = joined(shape, part_of(x.shape(), axis, axis + spanned));
      axis += std::exchange(spanned, 0);
    } else if (is_set(call, "new_axis_mask", i)) {
      shape.push_back(1);
    } else if (is_set(call, "shrink_axis_mask", i)) {
      const Index place = is_set(call, "begin_mask", i) ? 0 : begins[i];
      x = slice(x, axis, place < 0 ? place + x.shape()[axis] : place, 1);
      ++axis;
    } else {
      x = sliced_by_item(call, x, axis, i, {begins[i], ends[i], steps[i]});
      shape.push_back(x.shape()[axis++]);
    }
  }
  return x.reshape(joined(shape, part_of(x.shape(), axis, x.rank())));
}

/// Unlike a reflection, this repeats the entries at the edges. A negative pad cuts.
Array pad_symmetrically(Array x, const std::vector<Index>& pads) {
  const Index rank = x.rank();
  for (Index axis = 0; axis < rank; ++axis) {
    const Index extent = x.shape()[axis];
    const auto [least, most] = std::minmax(pads[axis], pads[rank + axis]);
    require(least >= -extent && most <= extent, "its pads are longer than its input");
    if (least == 0 && most == 0) continue;
    const Array mirrored = slice(x, axis, extent - 1, extent, -1);
    x = slice(concatenate({mirrored, x, mirrored}, axis), axis, extent - pads[axis],
              extent + least + most);
    x.store();
  }
  return x;
}

Array pad(const Call& call) {
  const std::string_view mode =
      call.choice("pad_mode", {"constant", "edge", "reflect", "symmetric"});
  const std::vector<Index> pads = joined(integers_of(call[1]), integers_of(call[2]));
  require(call[1].size() == call[0].rank() && call[2].size() == call[0].rank(),
          "it needs two pads for each axis");
  if (mode == "symmetric") return pad_symmetrically(call[0], pads);
  return onnx(call, "Pad", {call[0], list_of(pads), call.has(3) ? call[3] : Array()},
              {{"mode", mode}});
}

/// The input or the counts, whichever has fewer axes, gains some in front.
Array tile(const Call& call) {
  const auto rank = static_cast<std::size_t>(std::max(call[0].rank(), call[1].size()));
  const auto lengthened = [&](const Shape& list) {
    return joined(Shape(rank - list.size(), 1), list);
  };
  return onnx(
      call, "Tile",
      {call[0].reshape(lengthened(call[0].shape())), list_of(lengthened(integers_of(call[1])))});
}

Array range(const Call& call) {
  const DType dtype = type_in(call, "output_type", call[0].dtype());
  // A 16-bit float could not even hold the count.
  const DType exact = is_16_bit(dtype) ? DType::float32 : dtype;
  return cast(
      onnx(call, "Range", {cast(call[0], exact), cast(call[1], exact), cast(call[2], exact)}),
      dtype);
}

Rule block_move(std::string_view type) {
  return {"block_size mode", [type](const Call& call) {
            const bool is_dcr =
                call.choice("mode", {"blocks_first", "depth_first"}) == "blocks_first";
            require(call[0].rank() == 4, "Vicinal lacks it for inputs that have not four axes");
            return onnx(
                call, type, {call[0]},
                {{"blocksize", call.integer("block_size", 1)}, {"mode", is_dcr ? "DCR" : "CRD"}});
          }};
}

Array shuffle_channels(const Call& call) {
  const Shape& shape = call[0].shape();
  const Index axis = call.axis(1);
  const Index groups = call.integer("group", 1);
  require(groups > 0, "it needs at least one group");
  const Array grouped =
      call[0].reshape({count_of(part_of(shape, 0, axis)), groups, shape[axis] / groups,
                       count_of(part_of(shape, axis + 1, call[0].rank()))});
  return transpose(grouped, {0, 2, 1, 3}).reshape(shape);
}

Array roll(const Call& call) {
  Array x = call[0];
  const std::vector<Index> shifts = integers_of(broadcast(call[1], {call[2].size()}));
  for (std::size_t i = 0; const Index given : integers_of(call[2])) {
    const Index axis = axis_in(given, x.rank());
    const Index extent = std::max<Index>(x.shape()[axis], 1);
    x = {x.dtype(), x.shape(), [=, ahead = extent - shifts[i++] % extent](const Place& place) {
           return x.at(place.with(axis, modulo(place[axis] + ahead, extent)));
         }};
  }
  return x;
}

Array shape_of(const Call& call) {
  return cast(list_of(call[0].shape()), type_in(call, "output_type", DType::int64));
}

}  // namespace

Rules shape_ops() {
  return {
      {"Broadcast", {"mode", broadcast_layer}},
      {"Concat",
       {"axis",
        [](const Call& call) {
          return onnx(call, "Concat", call.inputs, {{"axis", call.integer("axis")}});
        }}},
      {"DepthToSpace", block_move("DepthToSpace")},
      {"Identity", {"", [](const Call& call) { return call[0]; }}},
      {"Pad", {"pad_mode", pad}},
      {"Range", {"output_type", range}},
      {"Reshape",
       {"special_zero",
        [](const Call& call) {
          return onnx(call, "Reshape", call.inputs, {{"allowzero", !call.flag("special_zero")}});
        }}},
      {"Roll", {"", roll}},
      {"ShapeOf", {"output_type", shape_of}},
      {"ShuffleChannels", {"axis group", shuffle_channels}},
      {"Slice", {"", [](const Call& call) { return sliced(call, call[0], 1); }}},
      {"SliceScatter", {"", scatter_slice}},
      {"SpaceToDepth", block_move("SpaceToDepth")},
      {"Split", {"num_splits", split}},
      {"Squeeze", {"allow_axis_skip", squeeze}},
      {"StridedSlice",
       {"begin_mask ellipsis_mask end_mask new_axis_mask shrink_axis_mask", strided_slice}},
      {"Tile", {"", tile}},
      {"Transpose", {"", transpose_layer}},
      {"Unsqueeze", {"", [](const Call& call) { return onnx(call, "Unsqueeze", call.inputs); }}},
      {"VariadicSplit",
       {"", [](const Call& call) { return split_into(call, integers_of(call[2])); }}}};
}

}  // namespace vicinal::imported::openvino
