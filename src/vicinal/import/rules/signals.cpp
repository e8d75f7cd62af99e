// Fourier transforms as matrix products, and the windows that go with them. A last axis of two
// entries holds a complex number's parts.
#include <cmath>
#include <numbers>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

/// Turns that part of a circle: what part `from` of a number adds to part `to` of the result.
Expr rotation(Expr steps, Index circle, double sign, Expr from, Expr to) {
  const Expr angle = convert(modulo(steps, circle), Number::f64) *
                     (sign * 2 * std::numbers::pi / static_cast<double>(circle));
  return select(equal(from, to), apply(Code::cos, angle),
                apply(Code::sin, angle) * convert(to - from, Number::f64));
}

/// [row, sample, part] to [row, bin, 2]. A long one is two rounds of short ones, as Cooley and
/// Tukey's.
Array fourier(const Array& x, Index bins, double sign) {
  constexpr Index longest_direct = 512;
  const auto [rows, length, parts] = std::array{x.shape()[0], x.shape()[1], x.shape()[2]};
  const DType dtype = x.dtype();
  auto first = static_cast<Index>(std::sqrt(length));
  while (length % first != 0) --first;
  if (length <= longest_direct || first == 1) {
    const Array matrix(dtype, {length, parts, bins, 2}, [=, length = length](const Place& place) {
      return fit(rotation(place[0] * place[2], length, sign, place[1], place[3]), dtype);
    });
    return product(as_matrix(x, 1), as_matrix(matrix, 2)).reshape({rows, bins, 2});
  }
  const Index second = length / first;
  const auto along_axis_1 = [&, rows = rows](const Array& blocks) {
    const Array moved = swapped(blocks, 1, 2);
    const Shape& shape = moved.shape();
    return fourier(moved.reshape({rows * shape[1], shape[2], shape[3]}), shape[2], sign)
        .reshape(resized(shape, 3, 2));
  };
  const Array inner = along_axis_1(x.reshape({rows, first, second, parts}));
  const Array twiddles(dtype, {second, first, 2, 2}, [=, length = length](const Place& place) {
    return fit(rotation(place[0] * place[1], length, sign, place[2], place[3]), dtype);
  });
  const Array turned =
      reduce(inner.reshape(joined(inner.shape(), {1})) * twiddles.store(), {3}, Join::sum);
  const Array outer = along_axis_1(turned.reshape(inner.shape()));
  return slice(swapped(outer, 1, 2).reshape({rows, length, 2}), 1, 0, bins);
}

Array signal_in(const Call& call) {
  const Array& x = call[0];
  require(x.rank() >= 2 && (x.shape().back() == 1 || x.shape().back() == 2) && is_real(x.dtype()),
          "its input must be of floats, with a last axis of one or two parts");
  return widened(x);
}

/// Cut off, or filled up with zeros.
Array with_samples(const Array& x, Index length) {
  const Index own = x.shape()[1];
  if (length <= own) return slice(x, 1, 0, length);
  return concatenate({x, filled(x.dtype(), resized(x.shape(), 1, length - own), 0)}, 1);
}

/// The whole spectrum of a real signal, from its first half.
Array mirrored(const Array& half, Index length) {
  const Array own = with_samples(half.make_cheap(), length / 2 + 1);
  return {own.dtype(), resized(own.shape(), 1, length), [=](const Place& place) {
            const Expr value = own.at(place.with(1, smaller(place[1], length - place[1])));
            return select((place[1] > length / 2) & place[2], -value, value);
          }};
}

Array transform_layer(const Call& call) {
  const Array given = signal_in(call);
  const Index rank = given.rank();
  const Index axis =
      axis_in(call.has(2) ? call.integer(2) : call.integer("axis", call.opset < 20 ? 1 : -2), rank);
  require(axis < rank - 1, "its axis is that of the parts");
  const Array moved = swapped(given, axis, -2);
  const Index own = given.shape()[axis];
  const bool is_inverse = call.flag("inverse");
  const bool is_half = call.flag("onesided");
  const Index length = call.has(1) ? call.integer(1) : is_inverse && is_half ? 2 * own - 2 : own;
  require(length > 0 && length < 1 << 26, "its length is out of range");
  const Shape leading = part_of(moved.shape(), 0, rank - 2);
  const Array x = moved.reshape({count_of(leading), own, given.shape().back()});
  Array y = fourier(is_inverse && is_half ? mirrored(x, length) : with_samples(x, length),
                    is_half && !is_inverse ? length / 2 + 1 : length, is_inverse ? 1 : -1);
  if (is_inverse) {
    y = slice(map(y, [length](Expr sum) { return sum / length; }), 2, 0, is_half ? 1 : 2);
  }
  return cast(swapped(y.reshape(joined(leading, part_of(y.shape(), 1, 3))), axis, -2),
              call[0].dtype());
}

Array short_time_transform(const Call& call) {
  // Exporters leave out the axis of parts.
  const Array x = call[0].rank() == 2 ? widened(call[0]).reshape(joined(call[0].shape(), {1}))
                                      : signal_in(call);
  require(x.rank() == 3, "its signal must be [batch, sample, part]");
  const Index samples = x.shape()[1];
  const Index hop = call.integer(1);
  const Index length = call.has(3) ? call.integer(3) : call.has(2) ? call[2].size() : samples;
  require(hop > 0 && length > 0 && length <= samples,
          "its step must be positive, and its frames no longer than its signal");
  const Index count = 1 + (samples - length) / hop;
  Array frames(x.make_cheap().dtype(), {x.shape()[0], count, length, x.shape()[2]},
               [=, hop = std::min(hop, samples)](const Place& place) {
                 return x.at(place.of({place[0], place[1] * hop + place[2], place[3]}));
               });
  if (call.has(2)) frames = frames * widened(call[2]).reshape({length, 1});
  const Index bins = call.flag("onesided", true) ? length / 2 + 1 : length;
  const Array y = fourier(frames.reshape({x.shape()[0] * count, length, x.shape()[2]}), bins, -1);
  return cast(y.reshape({x.shape()[0], count, bins, 2}), call[0].dtype());
}

/// a - b cos(t) + c cos(2t), over one period of t.
Array cosine_window(const Call& call, double a, double b, double c) {
  const Index size = call.integer(0);
  const auto period = static_cast<double>(call.flag("periodic", true) ? size : size - 1);
  const Array window = map({counting({size}, 0)}, DType::float64, [=](auto of) {
    const Expr angle = convert(of[0], Number::f64) * (2 * std::numbers::pi / period);
    return a - b * apply(Code::cos, angle) + c * apply(Code::cos, 2 * angle);
  });
  return cast(window, call.dtype("output_datatype", DType::float32));
}

Array hamming_window(const Call& call) {
  const double alpha = call.opset < 29 ? 25.0 / 46 : 0.54;
  return cosine_window(call, call.real("alpha", alpha), call.real("beta", 1 - alpha), 0);
}

/// Triangles between bins that lie evenly on the mel scale.
Array mel_matrix(const Call& call) {
  const Index bands = call.integer(0);
  const Index length = call.integer(1);
  require(bands > 0 && bands < 1 << 24 && length > 0 && length < 1 << 26,
          "its sizes are out of range");
  const auto real = [&](std::size_t input) { return reals_of(call[input].reshape({})).front(); };
  const double low = std::log1p(real(3) / 700);
  const double step = (std::log1p(real(4) / 700) - low) / static_cast<double>(bands + 2);
  const double bins_per_hertz = static_cast<double>(length + 1) / real(2);
  const Array weights(DType::float64, {length / 2 + 1, bands}, [=](const Place& place) {
    const auto corner = [&](Index later) {
      const Expr mel = convert(place[1] + later, Number::f64) * step + low;
      return apply(Code::floor, apply(Code::expm1, mel) * (700 * bins_per_hertz));
    };
    const Expr bin = convert(place[0], Number::f64);
    const Expr foot = select(bin < corner(1), corner(0), corner(2));
    const Expr is_within_band = (bin > corner(0)) & (bin < corner(2));
    return select(equal(bin, corner(1)), 1,
                  select(is_within_band, (bin - foot) / (corner(1) - foot), 0));
  });
  return cast(weights, call.dtype("output_datatype", DType::float32));
}

}  // namespace

Rules signal_rules() {
  return {{"BlackmanWindow",
           {"output_datatype periodic",
            [](const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }}},
          {"DFT", {"axis inverse onesided", transform_layer}},
          {"HammingWindow", {"alpha beta output_datatype periodic", hamming_window}},
          {"HannWindow",
           {"output_datatype periodic",
            [](const Call& call) { return cosine_window(call, 0.5, 0.5, 0); }}},
          {"MelWeightMatrix", {"output_datatype", mel_matrix}},
          {"STFT", {"onesided", short_time_transform}}};
}

}  // namespace vicinal::imported
