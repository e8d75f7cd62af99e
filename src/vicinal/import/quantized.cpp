// The libraries multiply uint8 by int8 and know no zeros. What those add to a sum is taken off
// afterwards: (a - y)(b - z) = ab - y b - z (a - y).
#include "vicinal/import/quantized.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/dequantized.hpp"

namespace vicinal::imported {
namespace {

struct Integers {
  Array codes;
  Array zeros;  ///< of int64
};

/// The same differences, with codes of that type.
Integers shifted(const Quantized& x, DType dtype) {
  const DType own = x.codes.dtype();
  if ((own != DType::uint8 && own != DType::int8) || x.zeros.dtype() != own) {
    throw InputError("its inputs and their zero points must be of uint8 or int8 alike");
  }
  const Index shift = own == dtype ? 0 : dtype == DType::uint8 ? 128 : -128;
  const auto moved = [shift](auto of) { return of[0] + shift; };
  return {shift == 0 ? x.codes : map({x.codes}, dtype, moved), map({x.zeros}, DType::int64, moved)};
}

Array sums_along(const Array& codes, const Axes& axes) {
  return reduce(widest(codes), axes, Join::sum);
}

/// With its padding written out, as the code that stands for 0.
Array padded(const Integers& image, Slides& slides) {
  Slides given = slides;
  for (Slide& slide : slides) {
    slide.input += std::exchange(slide.before, 0) + std::exchange(slide.after, 0);
  }
  const Shape own = shape_of(given, &Slide::input);
  const Shape wider = shape_of(slides, &Slide::input);
  if (wider == own) return image.codes;
  const Index batches = image.codes.shape()[0];
  const Index channels = image.codes.shape()[1];
  // The channels count as part of the last axis, so that whole rows are copied.
  const auto in_rows = [&](const Shape& sides) {
    return joined({batches}, resized(sides, std::ssize(sides) - 1, sides.back() * channels));
  };
  given.back().input *= channels;
  given.back().before *= channels;
  const Array pixels = channels_last(image.codes, 1);
  Axes order = Sketch(pixels).memory_order();
  std::erase_if(order, [&](Index axis) { return pixels.shape()[axis] == 1; });
  if (!std::ranges::is_sorted(order)) pixels.memory();
  const Array rows = pixels.reshape(in_rows(own));
  const auto element = [=, zero = image.zeros.reshape({})](const Place& place) {
    Place source = place;
    Expr is_inside = place.whole(1);
    for (Index axis = 1; const Slide& slide : given) {
      is_inside = is_inside & is_within(place[axis] - slide.before, slide.input);
      source.axes[axis] = clamped(place[axis] - slide.before, slide.input);
      ++axis;
    }
    return select(is_inside, rows.at(source), zero.at(place.of({})));
  };
  return channels_second({Array(DType::uint8, in_rows(wider), element).memory(), DType::uint8,
                          joined(joined({batches}, wider), {channels})});
}

Array exact_product(const Integers& left, const Integers& right) {
  const auto& [a, y] = left;
  const auto& [b, z] = right;
  Array sums = widest(product(a, b));
  if (!are_all_zero(y)) sums = sums - y * sums_along(b, {b.rank() - 2});
  if (are_all_zero(z)) return sums;
  const Array depth = filled(DType::int64, {}, static_cast<double>(a.shape().back()));
  return sums - z * (sums_along(a, {a.rank() - 1}) - y * depth);
}

Array exact_convolution(const Integers& x, const Integers& weights, Index groups,
                        const Slides& slides) {
  const auto& [w, z] = weights;
  Slides unpadded = slides;
  const Array a = padded(x, unpadded);
  const Index rank = a.rank();
  const Shape filter = part_of(w.shape(), 1, rank);
  const Index filters = w.shape()[0];
  const Array y = x.zeros.reshape({});
  Array sums =
      widest(convolution(a, w.reshape(joined({groups, filters / groups}, filter)), unpadded));
  if (!are_all_zero(y)) sums = sums - y * along(sums_along(w, axes_from(1, rank)), 1, rank);
  if (are_all_zero(z)) return sums;
  const Array windows =
      convolution(a, filled(DType::int8, joined({groups, 1}, filter), 1), unpadded);
  const Array of_filters(DType::int64, sums.shape(), [=](const Place& place) {
    return windows.at(place.with(1, quotient(place[1], filters / groups)));
  });
  const Array depth = filled(DType::int64, {}, static_cast<double>(count_of(filter)));
  return sums - along(z, 1, rank) * (of_filters - y * depth);
}

/// If the integer is bytes less a zero point.
std::optional<Quantized> bytes_in(const Sketch& sketch, Expr difference) {
  for (const auto& term : ir::Sum::of(difference).terms) {
    const Expr codes = difference.operand(term.first);
    const Expr zeros = codes - difference;
    for (const DType dtype : {DType::uint8, DType::int8}) {
      const ir::Range range = ir::range_of(dtype);
      if (codes.range().lies_in(range) && zeros.range().lies_in(range)) {
        return Quantized{sketch.array(codes, dtype, sketch.shape(), sketch.place().axes),
                         sketch.array(zeros, dtype)};
      }
    }
  }
  return std::nullopt;
}

/// The integer that a float was made from, also if it is the difference of two.
std::optional<Expr> as_integer(Expr value) {
  value = unrounded(value);
  if (value.made().code == Code::convert && value.a().type() == Number::i64) return value.a();
  if (value.made().code != Code::subtract) return std::nullopt;
  const std::optional<Expr> first = as_integer(value.a());
  const std::optional<Expr> second = first ? as_integer(value.b()) : std::nullopt;
  return first && second ? std::optional(*first - *second) : std::nullopt;
}

}  // namespace

bool Quantized::is_uniform_along(Index axis) const {
  return std::ranges::all_of(Arrays{zeros, scales}, [&](const Array& each) {
    return !each || each.rank() == 0 || each.shape()[axis_in(axis, each.rank())] == 1;
  });
}

std::optional<Quantized> as_dequantized(const Sketch& sketch) {
  Expr value = unrounded(sketch.value());
  if (value.type() != Number::f32 || sketch.has_checks()) return std::nullopt;
  Expr scale = like(value, 1);
  if (value.made().code == Code::multiply) {
    const auto is_plain = [](Expr part) {
      return part.known_real() || Sketch::is_load(unrounded(part));
    };
    const bool is_second = is_plain(value.b());
    if (!is_second && !is_plain(value.a())) return std::nullopt;
    scale = is_second ? value.b() : value.a();
    value = unrounded(is_second ? value.a() : value.b());
  }
  const std::optional<Expr> difference = as_integer(value);
  std::optional<Quantized> found = difference ? bytes_in(sketch, *difference) : std::nullopt;
  if (!found) return std::nullopt;
  const Sketch codes(found->codes);
  if (!Sketch::is_load(codes.value()) ||
      codes.memory_of(codes.value())->form.dtype != codes.dtype()) {
    return std::nullopt;
  }
  found->scales = sketch.array(scale, DType::float32);
  return found;
}

Array integer_product(const Quantized& left, const Quantized& right) {
  const Integers a = shifted(left, DType::uint8);
  const Integers b = shifted(right, DType::int8);
  const Index last = a.codes.rank() - 1;
  if (a.zeros.size() != 1 || b.codes.rank() != 2 || b.codes.shape()[0] != a.codes.shape()[last]) {
    return exact_product(a, b);
  }
  const Integers rows{as_matrix(a.codes, last), a.zeros.reshape({})};
  const Array weights = transpose(widest(b.codes) - b.zeros);
  return byte_sums({rows.codes, rows.zeros, weights.reshape(joined({1}, weights.shape()))},
                   [=] { return exact_product(rows, b); })
      .reshape(resized(a.codes.shape(), last, b.codes.shape()[1]));
}

Array as_product_of_bytes(const Array& left, const Array& right) {
  if (left.dtype() != DType::int32) return {};
  const Sketch rows(left);
  const Sketch columns(right);
  const std::optional<Quantized> a = bytes_in(rows, rows.value());
  const std::optional<Quantized> b = bytes_in(columns, columns.value());
  if (!a || !b || !a->is_uniform_along(-1) || !b->is_uniform_along(-2)) return {};
  return cast(integer_product(*a, *b), DType::int32);
}

Array integer_convolution(const Quantized& image, const Quantized& weights, Index groups,
                          const Slides& slides) {
  const Integers x = shifted(image, DType::uint8);
  const Integers w = shifted(weights, DType::int8);
  const Shape& shape = w.codes.shape();
  ByteLayer layer{
      x.codes, x.zeros.reshape({}),
      (widest(w.codes) - along(w.zeros, 0, w.codes.rank()))
          .reshape(joined({groups, shape[0] / groups}, part_of(shape, 1, w.codes.rank()))),
      slides};
  if (!are_all_zero(x.zeros)) layer.codes = padded(x, layer.slides);
  return byte_sums(layer, [=] { return exact_convolution(x, w, groups, slides); });
}

Array scaled(const Array& sums, const Array& first, const Array& second) {
  const auto real = [](const Array& x) { return cast(x, DType::float32); };
  const Array floats = real(sums);
  floats.absorb();
  return floats * (real(first) * real(second));
}

}  // namespace vicinal::imported
