// Arithmetic on places that rise evenly from lane to lane. Along a row nearly all places do, so
// they cost a few scalar operations, and their loads need no gather.
#pragma once

#include <algorithm>
#include <limits>

#include "vicinal/kernels/loop_nest/lanes.hpp"

namespace vicinal::ir {

/// A result that is a ramp in its first lanes.
struct Stretch {
  Ramp ramp;
  Index lanes = std::numeric_limits<Index>::max();
};

/// An optional would pass through memory, which takes longer than all the arithmetic.
inline constexpr Stretch no_ramp{{0, 0}, 0};

/// It neither wraps round, nor does its difference from another.
inline bool is_tame(Ramp ramp) {
  constexpr Index most = Index{1} << 48;
  return ramp.first > -most && ramp.first < most && ramp.slope > -most && ramp.slope < most;
}

inline bool lies_under(Ramp ramp, Index lanes, Index limit) {
  const Index last = ramp.at(lanes - 1);
  return is_tame(ramp) && std::min(ramp.first, last) >= 0 && std::max(ramp.first, last) < limit;
}

/// `result`, for as long as a >= b + gap, which holds in the first lane.
inline Stretch while_ahead(Ramp a, Ramp b, Index gap, Ramp result) {
  if (a.slope >= b.slope) return {result};
  return {result, (a.first - b.first - gap) / (b.slope - a.slope) + 1};
}

inline Stretch divided(Code code, Ramp place, Index divisor, Index lanes) {
  // Shorter rows are quicker side by side, with a place for each lane.
  constexpr Index shortest_row = 32;
  if (place.first < 0 || place.slope < 0) return no_ramp;
  const bool is_modulo = code == Code::modulo;
  const Index rest = place.first % divisor;
  const Index whole = place.first / divisor;
  if (rest + place.slope * (lanes - 1) < divisor || divisor >= shortest_row * place.slope) {
    return while_ahead({divisor, 0}, {rest, place.slope}, 1,
                       is_modulo ? Ramp{rest, place.slope} : Ramp{whole, 0});
  }
  if (place.slope % divisor != 0) return no_ramp;
  return {is_modulo ? Ramp{rest, 0} : Ramp{whole, place.slope / divisor}};
}

inline Stretch on_ramps(Code code, Ramp a, Ramp b, Index lanes) {
  if (!is_tame(a) || !is_tame(b)) return no_ramp;
  switch (code) {
    case Code::add:
      return {{a.first + b.first, a.slope + b.slope}};
    case Code::multiply:
      if (b.slope != 0) return no_ramp;
      return {{Ramp{0, a.first}.at(b.first), Ramp{0, a.slope}.at(b.first)}};
    case Code::quotient:
    case Code::modulo:
      return divided(code, a, b.first, lanes);
    case Code::less:
      return a.first < b.first ? while_ahead(b, a, 1, {1, 0}) : while_ahead(a, b, 0, {0, 0});
    case Code::max:
    case Code::min:
      if (std::pair(a.first, a.slope) < std::pair(b.first, b.slope)) std::swap(a, b);
      return while_ahead(a, b, 0, code == Code::max ? a : b);
    case Code::check:
      if (b.slope != 0 || !lies_under(a, lanes, b.first)) return no_ramp;
      return {a};
    default:
      return no_ramp;
  }
}

}  // namespace vicinal::ir
