#include <algorithm>
#include <cmath>

#include "vicinal/import/indicators.hpp"
#include "vicinal/import/quantized.hpp"
#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

using Reduction = std::function<Array(const Array&, const Axes&)>;

Array sum_of(const Array& x, const Axes& axes) {
  if (axes.size() == 1 && x.size() > 0) {
    if (Array sums = as_sum_with_indicator(x, axes.front())) return sums;
  }
  return reduce(x, axes, Join::sum);
}

Array squared(const Array& x) {
  return map(x, [](Expr value) { return value * value; });
}

Array l1_norm(const Array& x, const Axes& axes) {
  return sum_of(map(x, [](Expr value) { return select(value < 0, -value, value); }), axes);
}

Array l2_norm(const Array& x, const Axes& axes) {
  return applied_to(Code::sqrt, sum_of(squared(widest(x)), axes));
}

/// The largest if it is finite: what to take off before exp, so that it cannot overflow.
Array peak_of(const Array& x, const Axes& axes) {
  return map(reduce(x, axes, Join::max),
             [](Expr peak) { return select(equal(peak - peak, 0), peak, 0); });
}

Array log_sum_exp(const Array& given, const Axes& axes) {
  const Array x = (is_real(given.dtype()) ? given : cast(given, DType::float64)).make_cheap();
  const Array peak = peak_of(x, axes);
  return peak + applied_to(Code::log, sum_of(applied_to(Code::exp, x - peak), axes));
}

Array without_axes(const Call& call, const Array& reduced, const Axes& axes) {
  Shape shape;
  for (Index axis = 0; const Index extent : reduced.shape()) {
    if (std::ranges::count(axes, axis++) == 0 || call.flag("keepdims", true)) {
      shape.push_back(extent);
    }
  }
  return reduced.reshape(shape);
}

Rule reduction(const Reduction& function) {
  return {"axes keepdims noop_with_empty_axes", [=](const Call& call) {
            Axes axes = axes_in(call.integers(1, "axes"), call[0].rank());
            if (axes.empty() && !call.flag("noop_with_empty_axes")) {
              axes = axes_from(0, call[0].rank());
            }
            return without_axes(call, cast(function(widened(call[0]), axes), call[0].dtype()),
                                axes);
          }};
}

Rule joining(Join join) {
  return reduction([join](const Array& x, const Axes& axes) { return reduce(x, axes, join); });
}

Rule extreme_place(Join join) {
  return {"axis keepdims select_last_index", [join](const Call& call) {
            return without_axes(
                call, place_of_extreme(call[0], call.axis(0), join, call.flag("select_last_index")),
                {call.axis(0)});
          }};
}

/// Before opset 13 these act on all axes from `axis` on.
Array softmax_layer(const Call& call) {
  const Shape& shape = call[0].shape();
  const Index axis = call.axis(call.opset < 13 ? 1 : -1);
  const Array given =
      call.opset >= 13 ? call[0]
                       : call[0].reshape(joined(part_of(shape, 0, axis),
                                                {count_of(part_of(shape, axis, call[0].rank()))}));
  const auto finished = [&](const Array& y) {
    return cast(y, call[0].dtype()).reshape(shape).named("softmax");
  };
  if (given.size() == 0) return call[0];
  if (call.layer.type == "Softmax") {
    return finished(axis == given.rank() - 1 ? softmax_of_rows(given)
                                             : softmax(given.make_cheap(), axis));
  }
  const Array x = widened(given).make_cheap();
  if (call.layer.type == "LogSoftmax") return finished(log_softmax(x, axis));
  return finished(map(place_of_extreme(x, axis, Join::max), counting(x.shape(), axis),
                      [](Expr a, Expr b) { return equal(a, b); }));
}

Array inverse_root(const Array& x, const Call& call) {
  return map(x, [epsilon = call.real("epsilon", 1e-5)](Expr value) {
    return 1 / apply(Code::sqrt, value + epsilon);
  });
}

/// `finish` of x less its mean, if it `centres`, and the mean square of that.
Array standardize(const Array& given, const Axes& axes, bool centres,
                  const std::function<Array(const Array&, const Array&)>& finish) {
  const Array x = widened(given).make_cheap();
  Index count = 1;
  for (const Index axis : axes) count *= x.shape()[axis];
  return normalize("norm", x, axes, [&](const Reducer& over) {
    const auto mean_of = [&](const Array& terms) {
      return map(over(terms, Join::sum), [count](Expr sum) { return sum / count; });
    };
    const Array centred = centres ? x - mean_of(x) : x;
    return finish(centred, mean_of(squared(centred)));
  });
}

Array standardize(const Array& x, const Axes& axes, const Call& call, bool centres = true) {
  return standardize(x, axes, centres, [&](const Array& centred, const Array& variance) {
    return centred * inverse_root(variance, call);
  });
}

/// Times input 1 and plus input 2, each placed by `spread`, and back in the first input's type.
Array scaled_and_shifted(const Call& call, const Array& values,
                         const std::function<Array(const Array&)>& spread) {
  const auto input = [&](std::size_t i) { return cast(spread(call[i]), values.dtype()); };
  const Array scaled = values * input(1);
  return cast(call.has(2) ? scaled + input(2) : scaled, call[0].dtype()).named("norm");
}

Arrays layer_norm(const Call& call) {
  const Axes axes = axes_from(call.axis(-1), call[0].rank());
  const Array y = scaled_and_shifted(call, standardize(call[0], axes, call), std::identity());
  if (!call.wants(1) && !call.wants(2)) return {y};
  const Array centre = mean(call[0], axes);
  const Array inverse = inverse_root(mean(squared(widened(call[0]) - centre), axes), call);
  return {y, cast(centre, DType::float32), cast(inverse, DType::float32)};
}

Array rms_norm(const Call& call) {
  const Array values =
      standardize(call[0], axes_from(call.axis(-1), call[0].rank()), call, /*centres=*/false);
  return cast(scaled_and_shifted(call, values, std::identity()), call[1].dtype());
}

Array group_norm(const Call& call) {
  const Shape& shape = call[0].shape();
  const Index channels = part_of(shape, 0, 2).back();
  const Index groups =
      call.layer.type == "GroupNormalization" ? call.integer("num_groups") : channels;
  require(groups > 0 && channels % groups == 0, "its channels do not divide into its groups");
  const Array grouped = call[0].reshape(
      {shape[0], groups, channels / groups * count_of(part_of(shape, 2, call[0].rank()))});
  // Opset 18 has a scale for each group.
  return scaled_and_shifted(
      call, standardize(grouped, {2}, call).reshape(shape), [&](const Array& factors) {
        const Index count = std::max<Index>(factors.size(), 1);
        return along(broadcast(factors.reshape({count, 1}), {count, channels / count}), 1,
                     call[0].rank());
      });
}

Array batch_norm(const Call& call) {
  require(!call.flag("training_mode"),
          "Vicinal lacks its training mode; export the model in eval mode");
  require(call.flag("spatial", true), "Vicinal lacks its statistics for each pixel");
  const Array x = widened(call[0]);
  const auto by_channel = [&](const Array& vector) {
    return cast(along(vector, std::min<Index>(x.rank() - 1, 1), x.rank()), x.dtype());
  };
  return scaled_and_shifted(
      call, (x - by_channel(call[3])) * inverse_root(by_channel(call[4]), call), by_channel);
}

Array lp_norm(const Call& call) {
  const Index p = call.integer("p", 2);
  require(p == 1 || p == 2, "its p must be 1 or 2");
  const Array x = widened(call[0]).make_cheap();
  const Array norm = (p == 1 ? l1_norm : l2_norm)(x, {call.axis(-1)});
  return cast(map(x, norm, [](Expr value, Expr by) { return select(equal(by, 0), 0, value / by); }),
              call[0].dtype());
}

Array variance_norm(const Call& call) {
  Axes axes = axes_in(call.integers("axes", {0, 2, 3}), call[0].rank());
  if (axes.empty()) axes = axes_from(0, call[0].rank());
  const auto finish = [&](const Array& centred, const Array& variance) {
    return centred / (applied_to(Code::sqrt, variance) +
                      filled(centred.dtype(), {}, call.real("epsilon", 1e-9)));
  };
  return cast(standardize(call[0], axes, /*centres=*/true, finish), call[0].dtype());
}

/// Of the first two inputs, in integers if both were.
Array product_of(const Call& call, bool turns_left = false, bool turns_right = false) {
  const auto factor = [](const Array& x, bool turns) {
    return turns && x.rank() > 1 ? transpose(x) : x;
  };
  const Array left = factor(call[0], turns_left);
  const Array right = factor(call[1], turns_right);
  const Sketch weights(right);
  // The CPU gains from bytes only if they are constants. As floats, the rest may be attention.
  const bool may_gain = weights.stage() == nullptr || weights.stage()->context().on_gpu();
  if (may_gain && left.rank() > 1 && right.rank() > 1 && left.dtype() == right.dtype()) {
    const std::optional<Quantized> columns = as_dequantized(weights);
    const std::optional<Quantized> rows = columns ? as_dequantized(Sketch(left)) : std::nullopt;
    if (rows && columns && rows->is_uniform_along(-1) && columns->is_uniform_along(-2)) {
      return cast(scaled(integer_product(*rows, *columns), rows->scales, columns->scales),
                  left.dtype());
    }
  }
  return product(left, right);
}

Array gemm(const Call& call) {
  const auto times = [](const Array& x, double by) {
    return by == 1 ? x : map(x, [by](Expr value) {
      return (is_real(value.type()) ? value : convert(value, Number::f64)) * by;
    });
  };
  const Array y =
      times(product_of(call, call.flag("transA"), call.flag("transB")), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  return call.has(2) && beta != 0 ? y + broadcast(times(call[2], beta), y.shape()) : y;
}

}  // namespace

Rules reduction_rules() {
  return {{"ArgMax", extreme_place(Join::max)},
          {"ArgMin", extreme_place(Join::min)},
          {"BatchNormalization", {"epsilon momentum spatial training_mode", batch_norm}},
          {"Gemm", {"alpha beta transA transB", gemm}},
          {"GroupNormalization", {"epsilon num_groups stash_type", group_norm}},
          {"Hardmax", {"axis", softmax_layer}},
          {"InstanceNormalization", {"epsilon", group_norm}},
          {"LayerNormalization", {"axis epsilon stash_type", layer_norm}},
          {"LogSoftmax", {"axis", softmax_layer}},
          {"LpNormalization", {"axis p", lp_norm}},
          {"MatMul", {"", [](const Call& call) { return product_of(call); }}},
          {"MeanVarianceNormalization", {"axes epsilon", variance_norm}},
          {"RMSNormalization", {"axis epsilon stash_type", rms_norm}},
          {"ReduceL1", reduction(l1_norm)},
          {"ReduceL2", reduction(l2_norm)},
          {"ReduceLogSum", reduction([](const Array& x, const Axes& axes) {
             return applied_to(Code::log, sum_of(x, axes));
           })},
          {"ReduceLogSumExp", reduction(log_sum_exp)},
          {"ReduceMax", joining(Join::max)},
          {"ReduceMean", reduction(mean)},
          {"ReduceMin", joining(Join::min)},
          {"ReduceProd", joining(Join::product)},
          {"ReduceSum", reduction(sum_of)},
          {"ReduceSumSquare",
           reduction([](const Array& x, const Axes& axes) { return sum_of(squared(x), axes); })},
          {"Softmax", {"axis", softmax_layer}}};
}

}  // namespace vicinal::imported
