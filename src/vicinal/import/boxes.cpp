#include "vicinal/import/boxes.hpp"

#include <array>
#include <cmath>

#include "vicinal/import/folds.hpp"

namespace vicinal::imported {
namespace {

/// Left, top, right, bottom.
using Box = std::array<Expr, 4>;

/// Of an array whose last axis holds the sides.
Box box_at(const Array& boxes, const Place& place) {
  Box box;
  for (Index side = 0; side < 4; ++side) {
    box.at(side) = boxes.at(place + place.of({place.whole(side)}));
  }
  return box;
}

/// Their intersection over their union.
Expr overlap_of(const Box& a, const Box& b) {
  const auto area = [](const Box& box) {
    return larger(box[2] - box[0], 0) * larger(box[3] - box[1], 0);
  };
  const Expr shared =
      area({larger(a[0], b[0]), larger(a[1], b[1]), smaller(a[2], b[2]), smaller(a[3], b[3])});
  return select(shared > 0, shared / (area(a) + area(b) - shared), 0);
}

}  // namespace

Array only_where(const Array& holds, const Array& scores) {
  return map({holds, scores}, scores.dtype(),
             [](auto of) { return select(of[0], of[1], -HUGE_VAL); });
}

// Each round settles a block of ranks, as the bits of one integer, and then drops all that those
// overlap.
Array suppress(Array scores, const Array& boxes, double limit) {
  constexpr Index block = 32;
  const Index count = scores.shape()[2];
  const auto yields_to = [&](const Place& place, Expr rank) {
    const Box other = box_at(boxes, place.with(2, smaller(rank, count - 1)));
    return (rank < place[2]) & (overlap_of(box_at(boxes, place), other) > limit);
  };
  const auto bit = [](Expr number) { return apply(Code::shift_left, like(number, 1), number); };
  const auto is_in = [&](const Place& place) { return scores.at(place) > -HUGE_VAL; };
  const Steps steps{.join = Join::sum, .count = block, .own = [&](const Place& place) {
                      return is_in(place) * block;
                    }};
  const Array rivals =
      fold("overlaps", DType::int64, scores.shape(), steps, [&](const Place& place, Expr step) {
        return yields_to(place, quotient(place[2], block) * block + step) * bit(step);
      });
  for (Index first = 0; first < count; first += block) {
    const auto settle = [&](const Place& place) {
      Expr staying = place.whole(0);
      for (Index rank = first; rank < std::min(first + block, count); ++rank) {
        const Place own = place + place.of({place.whole(rank)});
        staying = staying +
                  (is_in(own) & equal(rivals.at(own) & staying, 0)) * (Index{1} << (rank - first));
      }
      return staying;
    };
    const Array staying =
        Array(DType::int64, part_of(scores.shape(), 0, 2), settle, "suppress").store();
    const Array beaten =
        fold("suppress", DType::int64, scores.shape(), steps, [&](const Place& place, Expr step) {
          return is_true(staying.at(place.part(0, 2)) & bit(step)) & yields_to(place, step + first);
        });
    scores =
        only_where(test_of(beaten, [](Expr times) { return equal(times, 0); }), scores).store();
  }
  return scores;
}

}  // namespace vicinal::imported
