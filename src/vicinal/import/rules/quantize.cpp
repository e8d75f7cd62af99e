// Floats as small integers, with a scale and a zero point.
#include <cmath>

#include "vicinal/import/onnx/tensors.hpp"
#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

DType type_chosen_by(const Call& call, const char* name, DType fallback) {
  const Index code = call.integer(name, 0);
  if (code == 0) return fallback;
  if (const auto dtype = dtype_of_onnx(code)) return *dtype;
  throw InputError("Vicinal lacks " + describe_onnx_type(code));
}

/// Scales or zero points, placed against the first input: one for all of it, one for each entry of
/// an axis, or one for each block of those entries.
Array for_each_element(const Call& call, const Array& given) {
  const Shape& shape = call[0].shape();
  if (given.size() == 1) return given.reshape({});
  const Index axis = call.axis(1);
  const Index block = call.integer("block_size", 0);
  if (block <= 0) return broadcast(along(given, axis, call[0].rank()), shape);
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
  const double values = std::ldexp(1, static_cast<int>(8 * size_of(dtype)));
  const double least = is_unsigned(dtype) ? 0 : -values / 2;
  return map({cast(x, precision), cast(scale, precision), zero}, dtype, [=](auto of) {
    const Expr steps = apply(Code::round, fit(of[0] / of[1], precision));
    return larger(smaller(steps + convert(of[2], steps.type()), least + values - 1), least);
  });
}

Array quantize(const Call& call) {
  const DType precision = type_chosen_by(call, "precision", call[1].dtype());
  require(is_real(precision), "Vicinal lacks scales that are integers");
  return quantized(call[0], for_each_element(call, call[1]),
                   zero_points(call, type_chosen_by(call, "output_dtype", DType::uint8)),
                   precision);
}

Array dequantize(const Call& call) {
  const DType dtype = type_chosen_by(call, "output_dtype", call[1].dtype());
  return map(
      {call[0], zero_points(call, call[0].dtype()), cast(for_each_element(call, call[1]), dtype)},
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

}  // namespace

Rules quantize_rules() {
  // Saturation is a choice only for floats of 8 bits.
  return {{"DequantizeLinear", {"axis block_size output_dtype", dequantize}},
          {"DynamicQuantizeLinear", {"", quantize_by_range}},
          {"QuantizeLinear", {"axis block_size output_dtype precision saturate", quantize}}};
}

}  // namespace vicinal::imported
