// A draw is a hash of the layer, its seed, the run and the element's position, so it is the same on
// any device and in any kernel that reads it.
#include "vicinal/core/random.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

/// SplitMix64's.
Expr mixed(Expr x) {
  const auto spread = [](Expr value, Index shift) {
    return value ^ apply(Code::shift_right, value, like(value, shift));
  };
  x = spread(x, 30) * static_cast<Index>(0xbf58476d1ce4e5b9ULL);
  return spread(spread(x, 27) * static_cast<Index>(0x94d049bb133111ebULL), 31);
}

/// 64 random bits for each element.
Array random_bits(const Call& call, const Shape& shape) {
  RandomKey key(std::bit_cast<std::uint64_t>(call.real("seed", 0)));
  for (const char letter : call.layer.outputs.front()) key = key[letter];
  const Array start = map(call.draw_seed(), [key](Expr seed) {
                        return mixed(seed ^ static_cast<Index>(key.bits()));
                      }).store();
  const Array positions = cast(counting({count_of(shape)}, 0), DType::uint64).reshape(shape);
  return map(start, positions, [](Expr first, Expr position) {
    return mixed(first + position * static_cast<Index>(0x9e3779b97f4a7c15ULL));
  });
}

/// In [0, 1), from so many of the bits, after the highest `skipped`.
Expr fraction_of(Expr bits, Index skipped, int count, Number type) {
  const Expr moved = apply(Code::shift_left, bits, like(bits, skipped));
  return convert(apply(Code::shift_right, moved, like(bits, 64 - count)), type) *
         std::ldexp(1, -count);
}

/// With no more digits than the type has, so that none rounds up to 1.
Array uniform_draws(const Call& call, const Shape& shape, DType dtype) {
  const int digits = dtype == DType::float64   ? 53
                     : dtype == DType::float32 ? 24
                     : dtype == DType::float16 ? 11
                                               : 8;
  return map({random_bits(call, shape)}, dtype,
             [=](auto of) { return fraction_of(of[0], 0, digits, ir::number_for(dtype)); });
}

Array draw_layer(const Call& call) {
  const bool is_like = call.layer.type.ends_with("Like");
  const Shape shape = is_like ? call[0].shape() : call.attribute("shape").integers;
  const DType dtype = call.dtype("dtype", is_like ? call[0].dtype() : DType::float32);
  require(is_real(dtype), "it must give floats");
  if (call.layer.type.starts_with("RandomUniform")) {
    return map(uniform_draws(call, shape, dtype),
               [low = call.real("low", 0), high = call.real("high", 1)](Expr share) {
                 return low + share * (high - low);
               });
  }
  // Box and Muller's.
  return map({random_bits(call, shape)}, dtype,
             [type = ir::number_for(dtype), mean = call.real("mean", 0),
              scale = call.real("scale", 1)](auto of) {
               const Expr share = fraction_of(of[0], 0, 32, type) + 0x1p-33;
               const Expr angle = fraction_of(of[0], 32, 32, type) * (2 * std::numbers::pi);
               return mean + scale * apply(Code::sqrt, -2 * apply(Code::log, share)) *
                                 apply(Code::cos, angle);
             });
}

Array toss(const Call& call) {
  const Array chances = widened(call[0]);
  return cast(map({uniform_draws(call, chances.shape(), chances.dtype()), chances}, DType::boolean,
                  [](auto of) { return of[0] < of[1]; }),
              call.dtype("dtype", call[0].dtype()));
}

/// A class is the number of cumulative probabilities that a draw has reached.
Array choose_classes(const Call& call) {
  require(call[0].rank() == 2 && call[0].shape()[1] > 0, "its input must be [batch, class]");
  const Index rows = call[0].shape()[0];
  const Index classes = call[0].shape()[1];
  const Array bounds =
      scan(softmax(cast(call[0], DType::float64).make_cheap(), 1), 1, Join::sum).store();
  const Shape shape{rows, call.integer("sample_size", 1)};
  const Array draws =
      (uniform_draws(call, shape, DType::float64) * slice(bounds, 1, classes - 1, 1)).store();
  const Array chosen = fold("sum", DType::int64, shape, {Join::sum, classes - 1},
                            [&](const Place& place, Expr step) {
                              return bounds.at(place.with(1, step)) <= draws.at(place);
                            });
  return cast(chosen, call.dtype("dtype", DType::int32));
}

}  // namespace

Rules random_rules() {
  return {{"Bernoulli", {"dtype seed", toss}},
          {"Multinomial", {"dtype sample_size seed", choose_classes}},
          {"RandomNormal", {"dtype mean scale seed shape", draw_layer}},
          {"RandomNormalLike", {"dtype mean scale seed", draw_layer}},
          {"RandomUniform", {"dtype high low seed shape", draw_layer}},
          {"RandomUniformLike", {"dtype high low seed", draw_layer}}};
}

}  // namespace vicinal::imported
