// Ops that sort. Those whose results' sizes follow from the data make a plan for each size.
#include <algorithm>
#include <cmath>

#include "vicinal/import/boxes.hpp"
#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

Arrays top_k(const Call& call) {
  const Array& x = call[0].store();
  const Index axis = call.axis(-1);
  const Index count = call.has("k") ? call.integer("k") : call.integer(1);
  require(count >= 0 && count <= x.shape()[axis], "it cannot take {} of {} entries", count,
          x.shape()[axis]);
  const Array by_row = sorted_order(swapped(x, axis, -1), call.flag("largest", true));
  const Array order = slice(swapped(by_row, axis, -1), axis, 0, count);
  return {take_along(x, order, axis), order};
}

/// The rows' places, in lexicographic order.
Array order_of_rows(const Array& rows) {
  const Index count = rows.shape()[0];
  Array order = counting({count}, 0);
  for (Index column = rows.shape()[1] - 1; column >= 0; --column) {
    // -0 must not sort before 0.
    const Array keys = map(slice(rows, 1, column, 1).reshape({count}),
                           [](Expr key) { return select(equal(key, 0), 0, key); });
    order = pick(order, sorted_order(pick(keys, order))).store();
  }
  return order;
}

Arrays unique_entries(const Call& call) {
  const Array x = (call.has("axis") ? call[0] : call[0].reshape({call[0].size()})).store();
  const Index axis = call.has("axis") ? call.axis(0) : 0;
  const Index count = x.shape()[axis];
  if (count == 0) return {x, counting({0}, 0), counting({0}, 0), counting({0}, 0)};
  const Array rows = as_matrix(
      transpose(x, joined(joined({axis}, axes_from(0, axis)), axes_from(axis + 1, x.rank()))), 1);
  const Array order = order_of_rows(rows);
  const Array sorted = take(rows, order, 0);
  const Array differences = map({slice(sorted, 0, 1, count - 1), slice(sorted, 0, 0, count - 1)},
                                DType::int64, [](auto of) {
                                  const Expr has_number = equal(of[0], of[0]) | equal(of[1], of[1]);
                                  return has_number & (equal(of[0], of[1]) ^ 1);
                                });
  const Array changes = map(reduce(differences, {1}, Join::sum).reshape({count - 1}),
                            [](Expr columns) { return columns > 0; });
  const Array begins = concatenate({filled(DType::int64, {1}, 1), changes}, 0).store();
  const Array starts = true_positions(begins).store();
  const Array ends = concatenate({slice(starts, 0, 1, starts.size() - 1),
                                  filled(DType::int64, {1}, static_cast<double>(count))},
                                 0);
  Array firsts = pick(order, starts);
  Array counts = ends - starts;
  Array inverse = map(pick(scan(begins, 0, Join::sum), sorted_order(order)),
                      [](Expr seen) { return seen - 1; });
  if (!call.flag("sorted", true)) {
    const Array as_met = sorted_order(firsts);
    firsts = pick(firsts, as_met);
    counts = pick(counts, as_met);
    inverse = pick(sorted_order(as_met), inverse);
  }
  return {take(x, firsts, axis), firsts, inverse, counts};
}

/// As two low sides and two high ones.
Array sides_of(const Call& call) {
  const Array first = slice(call[0], 2, 0, 2);
  const Array second = slice(call[0], 2, 2, 2);
  if (call.flag("center_point_box")) {
    const Array reach = second * filled(second.dtype(), {}, 0.5);
    return concatenate({first - reach, first + reach}, 2);
  }
  return concatenate({map(first, second, [](Expr a, Expr b) { return smaller(a, b); }),
                      map(first, second, [](Expr a, Expr b) { return larger(a, b); })},
                     2);
}

Array select_boxes(const Call& call) {
  require(
      call[1].rank() == 3 && call[0].shape() == Shape{call[1].shape()[0], call[1].shape()[2], 4},
      "its boxes must be [image, box, 4], and its scores [image, class, box]");
  const Index most = call.has(2) ? call.integer(2) : 0;
  if (most <= 0 || call[1].size() == 0) return counting({0, 3}, 0);
  Array scores = call[1];
  if (call.has(4)) {
    scores = only_where(
        map({scores, call[4].reshape({})}, DType::boolean, [](auto of) { return of[0] > of[1]; }),
        scores);
  }
  const auto marks = [](const Array& x) {
    return cast(test_of(x, [](Expr score) { return score > -HUGE_VAL; }), DType::int64);
  };
  // The work is quadratic in the candidates, which are few. One plan serves up to twice as many.
  const Array candidates = reduce(reduce(marks(scores.store()), {2}, Join::sum), {0, 1}, Join::max);
  const Array bits = map(candidates, [](Expr count) {
    const Expr size = convert(larger(count, 32), Number::f64);
    return apply(Code::ceil, apply(Code::log, size) / std::log(2.0) + 1e-9);
  });
  const Index taken = std::min(Index{1} << integers_of(bits).front(), scores.shape()[2]);
  const Array order = slice(sorted_order(scores, true), 2, 0, taken).store();
  const Array boxes(call[0].dtype(), joined(order.shape(), {4}),
                    [order, sides = sides_of(call).store()](const Place& place) {
                      return sides.at(place.of({place[0], order.at(place.part(0, 3)), place[3]}));
                    });
  const double limit = call.has(3) ? reals_of(call[3].reshape({})).front() : 0;
  const Array stays = marks(suppress(take_along(scores, order, 2).store(), boxes.store(), limit));
  const Array chosen =
      true_positions(map(stays, scan(stays, 2, Join::sum),
                         [most](Expr is_in, Expr n) { return is_in & (n <= most); }));
  return {DType::int64, {chosen.size(), 3}, [=](const Place& place) {
            const Place own = place.of(place.kernel->unflatten(
                clamped(chosen.at(place.part(0, 1)), order.size()), order.shape()));
            return select(place[1] < 2, select(place[1] < 1, own[0], own[1]), order.at(own));
          }};
}

}  // namespace

Rules sorting_rules() {
  return {{"NonMaxSuppression", {"center_point_box", select_boxes}},
          {"TopK", {"axis k largest sorted", top_k}},
          {"Unique", {"axis sorted", unique_entries}}};
}

}  // namespace vicinal::imported
