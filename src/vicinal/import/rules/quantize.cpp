// Floats as small integers, with a scale and a zero point.
#include <cmath>

#include "vicinal/import/dequantized.hpp"
#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

/// Scales or zero points, placed against the first input: one for all of it, one for each entry of
/// an axis, or one for each block of those entries.
Array for_each_element(const Call& call, const Array& given) {
  const Shape& shape = call[0].shape();
  if (given.size() == 1) return given.reshape({});
  const Index axis = call.axis(1);
  const Index block = call.integer("block_size", 0);
  if (block <= 0) {
    require(given.size() == shape[axis], "its scales or zero points do not fit its axis");
    return along(given, axis, call[0].rank());
  }
  require(given.shape() == resized(shape, axis, (shape[axis] - 1) / block + 1),
          "its scales or zero points do not fit its blocks");
  return {given.dtype(), shape, [=](const Place& place) {
            return given.at(place.with(axis, quotient(place[axis], block)));
          }};
}

Array zero_points(const Call& call, DType dtype) {
  return call.has(2) ? for_each_element(call, call[2]) : filled(dtype, {}, 0);
}

Array quantized(const Array& x, const Array& scale, const Array& zero, DType precision) {
  const DType dtype = zero.dtype();
  require(!is_real(dtype) && size_of(dtype) <= 2, "it must give integers of 8 or 16 bits");
  if (precision == DType::float32) {
    if (Array codes = quantized_by_its_layer(x, scale, zero)) return codes;
  }
  const double values = std::ldexp(1, static_cast<int>(8 * size_of(dtype)));
  const double least = is_unsigned(dtype) ? 0 : -values / 2;
  return map({cast(x, precision), cast(scale, precision), zero}, dtype, [=](auto of) {
    const Expr steps = apply(Code::round, fit(of[0] / of[1], precision));
    return larger(smaller(steps + convert(of[2], steps.type()), least + values - 1), least);
  });
}

Array quantize(const Call& call) {
  const DType precision = call.dtype("precision", call[1].dtype());
  require(is_real(precision), "Vicinal lacks scales that are integers");
  return quantized(call[0], for_each_element(call, call[1]),
                   zero_points(call, call.dtype("output_dtype", DType::uint8)), precision);
}

Array dequantize(const Call& call) {
  const DType dtype = call.dtype("output_dtype", call[1].dtype());
  return map({call[0].make_cheap(), zero_points(call, call[0].dtype()),
              cast(for_each_element(call, call[1]), dtype)},
             dtype, [](auto of) { return convert(of[0] - of[1], of[2].type()) * of[2]; });
}

/// Into 0 to 255, by the range of the input and 0.
Arrays quantize_by_range(const Call& call) {
  const Array& x = call[0].make_cheap();
  const auto extreme = [&](Join join) {
    return map(reduce(x, axes_from(0, x.rank()), join).reshape({}),
               [join](Expr value) { return apply(code_of(join), value, like(value, 0)); });
  };
  const Array least = extreme(Join::min);
  const Array scale = map(extreme(Join::max), least, [](Expr high, Expr low) {
    return select(high > low, (high - low) / 255, 1);
  });
  const Array zero = quantized(map(least, [](Expr low) { return -low; }), scale,
                               filled(DType::uint8, {}, 0), x.dtype());
  return {quantized(x, scale, zero, x.dtype()), scale, zero};
}

/// An input with its zero points and perhaps its scales, of which a vector runs along `axis`.
Quantized operand_of(const Call& call, Array codes, std::size_t zeros,
                     std::optional<std::size_t> scales, Index axis) {
  const auto placed = [&](const Array& given) {
    if (given.size() == 1) return given.reshape({});
    const Array spread = given.rank() == 1 ? along(given, axis, codes.rank()) : given;
    require(broadcast_shape(spread.shape(), codes.shape()) == codes.shape(),
            "its scales or zero points do not fit their input");
    return spread;
  };
  return {codes, call.has(zeros) ? placed(call[zeros]) : filled(codes.dtype(), {}, 0),
          scales ? placed(call[*scales]) : Array()};
}

/// The factors of an op that gives its sums, or of one that gives them quantized.
std::pair<Quantized, Quantized> factors_of(const Call& call, const Array& first,
                                           const Array& second, Index first_axis,
                                           Index second_axis) {
  if (call.layer.type.ends_with("Integer")) {
    return {operand_of(call, first, 2, {}, first_axis),
            operand_of(call, second, 3, {}, second_axis)};
  }
  return {operand_of(call, first, 2, 1, first_axis), operand_of(call, second, 5, 4, second_axis)};
}

const Array& second_factor(const Call& call) {
  return call[call.layer.type.ends_with("Integer") ? 1 : 3];
}

Array requantized(const Call& call, const Array& y) {
  return quantized(y, call[6].reshape({}), call[7].reshape({}), DType::float32);
}

Array multiply_integers(const Call& call) {
  const Array& a = call[0];
  const Array& b = second_factor(call);
  const auto [left, right] = factors_of(call, a.rank() == 1 ? along(a, 1, 2) : a,
                                        b.rank() == 1 ? along(b, 0, 2) : b, -2, -1);
  require(left.is_uniform_along(-1) && right.is_uniform_along(-2),
          "its scales or zero points vary along the axis that is summed");
  Array y = integer_product(left, right);
  y = left.scales ? requantized(call, scaled(y, left.scales, right.scales)) : cast(y, DType::int32);
  Shape shape = y.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return y.reshape(shape);
}

Array convolve_integers(const Call& call) {
  const Slides slides = convolution_slides(call, second_factor(call).shape());
  const auto [image, weights] = factors_of(call, call[0], second_factor(call), 1, 0);
  const Array sums = integer_convolution(image, weights, call.integer("group", 1), slides);
  if (!image.scales) return cast(sums, DType::int32);
  const Array scales = along(weights.scales, 1, sums.rank());
  const Array y = scaled(sums, image.scales.reshape({}), scales);
  if (!call.has(8)) return requantized(call, y);
  const Array bias = scaled(along(call[8], 1, y.rank()), image.scales.reshape({}), scales);
  return requantized(call, y + broadcast(bias, y.shape()));
}

}  // namespace

Rules quantize_rules() {
  constexpr std::string_view windows = "auto_pad dilations group kernel_shape pads strides";
  // Saturation is a choice only for floats of 8 bits.
  return {{"ConvInteger", {windows, convolve_integers}},
          {"DequantizeLinear", {"axis block_size output_dtype", dequantize}},
          {"DynamicQuantizeLinear", {"", quantize_by_range}},
          {"MatMulInteger", {"", multiply_integers}},
          {"QLinearConv", {windows, convolve_integers}},
          {"QLinearMatMul", {"", multiply_integers}},
          {"QuantizeLinear", {"axis block_size output_dtype precision saturate", quantize}}};
}

}  // namespace vicinal::imported
