#include <algorithm>

#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

Array gather(const Call& call) {
  const Array& data = call[0];
  const Array& indices = call[1];
  const Index axis = axis_in(call.integer(2), data.rank());
  const Index stated = call.integer("batch_dims", 0);
  const Index batches = stated < 0 ? stated + indices.rank() : stated;
  if (batches == 0) return onnx(call, "Gather", {data, indices}, {{"axis", axis}});

  require(
      batches <= axis && part_of(data.shape(), 0, batches) == part_of(indices.shape(), 0, batches),
      "the batches of its data and indices differ");
  const Shape picked = part_of(indices.shape(), batches, indices.rank());
  const Shape after = part_of(data.shape(), axis + 1, data.rank());
  const Shape grouped{count_of(part_of(data.shape(), 0, batches)),
                      count_of(part_of(data.shape(), batches, axis)), data.shape()[axis],
                      count_of(after)};
  const Array spread = broadcast(indices.reshape({grouped[0], 1, count_of(picked), 1}),
                                 resized(grouped, 2, count_of(picked)));
  return onnx(call, "GatherElements", {data.reshape(grouped), spread}, {{"axis", 2}})
      .reshape(joined(joined(part_of(data.shape(), 0, axis), picked), after));
}

/// Before opset 8 the batches become one axis.
Array gather_tuples(const Call& call) {
  const Index batches = call.integer("batch_dims", 0);
  Array y = onnx(call, "GatherND", call.inputs, {{"batch_dims", batches}});
  if (opset_of(call) >= 8 || batches < 2) return y;
  return y.reshape(
      joined({count_of(part_of(y.shape(), 0, batches))}, part_of(y.shape(), batches, y.rank())));
}

/// What leaves any other value as it is.
Array neutral_of(std::string_view reduction, DType dtype, const Shape& shape) {
  if (reduction != "max" && reduction != "min") {
    return filled(dtype, shape, reduction == "mul" ? 1 : 0);
  }
  return broadcast(extreme_of_nothing(dtype, reduction == "max" ? Join::max : Join::min), shape);
}

std::string_view in_onnx_words(std::string_view reduction) {
  if (reduction == "sum" || reduction == "mean" || reduction == "sub") return "add";
  return reduction == "prod" ? "mul" : reduction == "copy" ? "none" : reduction;
}

Array scatter_elements(const Call& call) {
  const std::string_view stated =
      call.choice("reduction", {"none", "copy", "sum", "prod", "min", "max", "mean"});
  const std::string_view reduction = in_onnx_words(stated);
  const auto scatter = [&, axis = call.integer(3)](const Array& data, const Array& updates,
                                                   std::string_view how) {
    return onnx(call, "ScatterElements", {data, call[1], updates},
                {{"axis", axis}, {"reduction", how}});
  };
  const bool counts_data = call.flag("use_init_val", true) || reduction == "none";
  Array data = call[0];
  if (!counts_data) {
    data = scatter(data, neutral_of(reduction, data.dtype(), call[2].shape()), "none");
  }
  if (stated != "mean") return scatter(data, call[2], reduction);

  const Array sums = scatter(widest(data), widest(call[2]), reduction);
  const Array counts = scatter(filled(DType::int64, data.shape(), counts_data ? 1 : 0),
                               filled(DType::int64, call[2].shape(), 1), reduction);
  return cast(mean_from(sums, counts), data.dtype());
}

Array scatter_tuples(const Call& call) {
  const std::string_view stated =
      call.choice("reduction", {"none", "copy", "sum", "sub", "prod", "min", "max"});
  require(stated != "sub" || call[0].dtype() != DType::boolean,
          "Vicinal lacks its reduction sub for booleans");
  Array updates = stated == "sub" ? onnx(call, "Neg", {call[2]}) : call[2];
  // One update may come as a vector.
  if (call[1].shape() == Shape{call[0].rank()}) updates = updates.reshape({});
  return onnx(call, "ScatterND", {call[0], call[1], updates},
              {{"reduction", in_onnx_words(stated)}});
}

/// Replaces whole slices along an axis.
Array scatter_slices(const Call& call) {
  const Array& data = call[0];
  const Index axis = axis_in(call.integer(3), data.rank());
  const Shape shape = resized(data.shape(), axis, call[1].size());
  return onnx(call, "ScatterElements",
              {data, broadcast(along(call[1], axis, data.rank()), shape), call[2].reshape(shape)},
              {{"axis", axis}});
}

/// Equal values keep their order, whether or not that is asked for.
Arrays top_k(const Call& call) {
  const Index axis = call.axis(-1);
  const Array count = list_of({std::min(call.integer(1), call[0].shape()[axis])});
  Arrays best =
      onnx_outputs(call, "TopK", {call[0], count},
                   {{"axis", axis}, {"largest", call.choice("mode", {"max", "min"}) == "max"}}, 2);
  if (call.choice("sort", {"value", "index", "none"}) == "index") {
    best[1] = onnx(call, "TopK", {best[1], count}, {{"axis", axis}, {"largest", 0}});
    best[0] = onnx(call, "GatherElements", {call[0], best[1]}, {{"axis", axis}});
  }
  return {best[0], cast(best[1], type_in(call, "index_element_type", DType::int32))};
}

Array one_hot(const Call& call) {
  const bool wraps =
      call.choice("negative_indices_mode", {"ignore_negative", "normalize"}) == "normalize";
  const Array classes =
      map(cast(call[0], DType::int64), [wraps, depth = call.integer(1)](Expr index) {
        return wraps ? index : select(index < 0, depth, index);
      });
  return onnx(call, "OneHot",
              {classes, call[1], concatenate({call[3].reshape({1}), call[2].reshape({1})}, 0)},
              {{"axis", call.integer("axis")}});
}

Array non_zero(const Call& call) {
  const Array x = call[0].rank() == 0 ? call[0].reshape({1}) : call[0];
  return cast(onnx(call, "NonZero", {x}), type_in(call, "output_type", DType::int64));
}

Array cumulate(const Call& call) {
  return onnx(call, "CumSum", {call[0], call.has(1) ? call[1] : list_of({0})},
              {{"exclusive", call.flag("exclusive")}, {"reverse", call.flag("reverse")}});
}

}  // namespace

Rules index_ops() {
  return {{"CumSum", {"exclusive reverse", cumulate}},
          {"Gather", {"batch_dims", gather}},
          {"GatherElements",
           {"axis",
            [](const Call& call) {
              return onnx(call, "GatherElements", call.inputs, {{"axis", call.integer("axis")}});
            }}},
          {"GatherND", {"batch_dims", gather_tuples}},
          {"NonZero", {"output_type", non_zero}},
          {"OneHot", {"axis negative_indices_mode", one_hot}},
          {"ScatterElementsUpdate", {"reduction use_init_val", scatter_elements}},
          {"ScatterNDUpdate", {"reduction", scatter_tuples}},
          {"ScatterUpdate", {"", scatter_slices}},
          {"TopK", {"axis index_element_type mode sort stable", top_k}}};
}

}  // namespace vicinal::imported::openvino
