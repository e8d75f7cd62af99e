#include <algorithm>
#include <cmath>

#include "vicinal/import/openvino/rules.hpp"

namespace vicinal::imported::openvino {
namespace {

Array reduced(const Call& call, std::string_view type, const Array& x, const Axes& axes,
              bool keeps_axes = true) {
  return onnx(call, type, {x, list_of(axes)},
              {{"keepdims", keeps_axes}, {"noop_with_empty_axes", 1}});
}

Rule reduction(std::string_view type) {
  return {"keep_dims", [type](const Call& call) {
            return reduced(call, type, call[0], axes_at(call, 1), call.flag("keep_dims"));
          }};
}

Rule along_axis(std::string_view type) {
  return {"axis", [type](const Call& call) {
            return onnx(call, type, {call[0]}, {{"axis", call.axis(1)}});
          }};
}

Array matmul(const Call& call) {
  const auto factor = [&](std::size_t i, const char* flag) {
    return call.flag(flag) && call[i].rank() > 1 ? transpose(call[i]) : call[i];
  };
  return onnx(call, "MatMul", {factor(0, "transpose_a"), factor(1, "transpose_b")});
}

Axes normalized_axes(const Call& call) {
  if (call.has(1)) return axes_at(call, 1);
  Axes axes = axes_in(list_in(call, "reduction_axes"), call[0].rank());
  std::ranges::sort(axes);
  return axes.empty() ? axes_from(call.flag("across_channels") ? 1 : 2, call[0].rank()) : axes;
}

Array variance_norm(const Call& call) {
  const Array& x = call[0];
  const Axes axes = normalized_axes(call);
  const Setting epsilon("epsilon", call.real("eps", 0));
  const bool is_inside = call.choice("eps_mode", {"inside_sqrt", "outside_sqrt"}) == "inside_sqrt";
  if (!call.flag("normalize_variance") || axes.empty()) {
    return x - reduced(call, "ReduceMean", x, axes);
  }
  if (!is_inside) return onnx(call, "MeanVarianceNormalization", {x}, {{"axes", axes}, epsilon});

  Axes order = axes_from(0, x.rank());
  std::ranges::stable_partition(
      order, [&](Index axis) { return !std::ranges::binary_search(axes, axis); });
  Axes back(order.size());
  for (Index i = 0; const Index axis : order) back[axis] = i++;
  const Array moved = transpose(x, order);
  const Index first = x.rank() - std::ssize(axes);
  const Array ones = filled(x.dtype(), part_of(moved.shape(), first, x.rank()), 1);
  return transpose(onnx(call, "LayerNormalization", {moved, ones}, {{"axis", first}, epsilon}),
                   back);
}

/// In opset 1 the data is the third input.
Array batch_norm(const Call& call) {
  const bool is_data_third = call[0].rank() < call[2].rank();
  return onnx(call, "BatchNormalization",
              is_data_third ? Arrays{call[2], call[0], call[1], call[3], call[4]} : call.inputs,
              {{"epsilon", call.real("epsilon", 0)}});
}

Array group_norm(const Call& call) {
  return onnx(call, "GroupNormalization", call.inputs,
              {{"epsilon", call.real("epsilon", 0)}, {"num_groups", call.integer("num_groups")}});
}

Array unit_length(const Call& call) {
  const Array x = widened(call[0]).make_cheap();
  const Axes axes = axes_at(call, 1);
  if (axes.empty()) return cast(cast(x, DType::boolean), call[0].dtype());
  const bool adds = call.choice("eps_mode", {"add", "max"}) == "add";
  const Array length =
      map(reduced(call, "ReduceSumSquare", x, axes), [adds, eps = call.real("eps", 0)](Expr sum) {
        return apply(Code::sqrt, adds ? sum + eps : larger(sum, eps));
      });
  return cast(x / length, call[0].dtype());
}

Array local_response_norm(const Call& call) {
  require(axes_at(call, 1) == Axes{1}, "Vicinal lacks it along other axes than the channels");
  require(call.integer("size") % 2 == 1, "Vicinal lacks it for windows of even size");
  return onnx(call, "LRN", {call[0]},
              {{"alpha", call.real("alpha", 0)},
               {"beta", call.real("beta", 0)},
               {"bias", call.real("bias", 1)},
               {"size", call.integer("size")}});
}

Array masked(const Call& call, const Array& scores) {
  Array mask = call.has(3) ? call[3] : Array();
  if (call.flag("causal")) {
    const Shape plane = part_of(scores.shape(), scores.rank() - 2, scores.rank());
    mask = {DType::boolean, plane, [](const Place& place) { return place[1] <= place[0]; }};
  }
  // A scalar stands for no mask, where a scale must follow it.
  if (!mask || (mask.rank() == 0 && mask.dtype() == DType::boolean)) return scores;
  return mask.dtype() == DType::boolean
             ? onnx(call, "Where", {mask, scores, filled(scores.dtype(), {}, -HUGE_VAL)})
             : onnx(call, "Add", {scores, mask});
}

Array attention(const Call& call) {
  require(!call.has(5), "Vicinal lacks its sinks");
  const Array& queries = call[0];
  require(queries.rank() > 1 && call[1].rank() > 1, "its queries and keys need at least two axes");
  const Array scale =
      call.has(4)
          ? call[4].reshape({})
          : filled(queries.dtype(), {}, 1 / std::sqrt(static_cast<double>(queries.shape().back())));
  const Array scores =
      onnx(call, "Mul", {onnx(call, "MatMul", {queries, transpose(call[1])}), scale});
  return onnx(call, "MatMul", {onnx(call, "Softmax", {masked(call, scores)}), call[2]});
}

}  // namespace

Rules reduction_ops() {
  return {
      {"BatchNormInference", {"epsilon", batch_norm}},
      {"Einsum",
       {"equation",
        [](const Call& call) {
          return onnx(call, "Einsum", call.inputs, {{"equation", call.attribute("equation")}});
        }}},
      {"GroupNormalization", {"epsilon num_groups", group_norm}},
      {"LRN", {"alpha beta bias size", local_response_norm}},
      {"LogSoftmax", along_axis("LogSoftmax")},
      {"MVN", {"across_channels eps eps_mode normalize_variance reduction_axes", variance_norm}},
      {"MatMul", {"transpose_a transpose_b", matmul}},
      {"NormalizeL2", {"eps eps_mode", unit_length}},
      {"ReduceL1", reduction("ReduceL1")},
      {"ReduceL2", reduction("ReduceL2")},
      {"ReduceLogicalAnd", reduction("ReduceMin")},
      {"ReduceLogicalOr", reduction("ReduceMax")},
      {"ReduceMax", reduction("ReduceMax")},
      {"ReduceMean", reduction("ReduceMean")},
      {"ReduceMin", reduction("ReduceMin")},
      {"ReduceProd", reduction("ReduceProd")},
      {"ReduceSum", reduction("ReduceSum")},
      {"ScaledDotProductAttention", {"causal", attention}},
      {"SoftMax", along_axis("Softmax")},
      {"Softmax", along_axis("Softmax")}};
}

}  // namespace vicinal::imported::openvino
