#include "vicinal/import/algorithms.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "vicinal/import/edge_tiles.hpp"
#include "vicinal/import/gathered.hpp"
#include "vicinal/import/messages.hpp"
#include "vicinal/import/sketch.hpp"
#include "vicinal/kernels/sort/sort.hpp"

namespace vicinal::imported {
namespace {

Array order_of_keys(const Array& keys) {
  const Index count = keys.size();
  const auto make = [&](Stage& stage) {
    Context& context = stage.context();
    Op op{.name = "sort",
          .cost = {.bytes = 2 * count * Index{sizeof(Index)}},
          .workspace_bytes = sort_workspace_bytes(context, count)};
    op.plan = [&context, count](const Operands& at) {
      const KeySort sort{at.inputs[0].data<Index>(), at.outputs[0].data<Index>(), count};
      return [&context, sort, workspace = at.workspace] { run(context, sort, workspace); };
    };
    return op;
  };
  return {add_op({keys.buffer()}, DType::int64, {count}, make), {count}};
}

/// For each of 0 to before `count`, how many of the sorted values are less.
Array count_less(const Array& sorted, Index count) {
  sorted.store();
  const Index size = sorted.size();
  const auto search = [=](const Place& place) {
    Expr passed = place.whole(0);
    for (auto leap = static_cast<Index>(std::bit_floor<std::uint64_t>(size)); leap > 0; leap /= 2) {
      const Expr further = passed + leap;
      passed =
          select(sorted.at(place.of({smaller(further, size) - 1})) < place[0], further, passed);
    }
    return smaller(passed, size);
  };
  return Array(DType::int64, {count}, search, "search").store();
}

}  // namespace

Array place_of_extreme(const Array& array, Index axis, Join join, bool takes_last) {
  const Index extent = array.shape()[axis];
  if (extent == 0) throw InputError("an axis without entries has no extreme");
  const Array extremes = reduce(array.store(), {axis}, join);
  const Array places = map({array, extremes, counting(array.shape(), axis)}, DType::int64,
                           [=](std::span<const Expr> of) {
                             const Expr is_extreme =
                                 equal(of[0], of[1]) | (equal(of[0], of[0]) ^ 1);
                             return select(is_extreme, of[2], takes_last ? 0 : extent - 1);
                           });
  return reduce(places, {axis}, takes_last ? Join::max : Join::min);
}

// Within chunks each element joins those before it, and the chunks' totals are scanned in turn.
Array scan(const Array& array, Index axis, Join join, bool is_exclusive) {
  constexpr Index chunk = 32;
  const Array terms = widened(array).make_cheap();
  const Index extent = array.shape()[axis];
  const auto own = [&](const Place& place) {
    return modulo(place[axis], chunk) + (is_exclusive ? 0 : 1);
  };
  const Array within =
      fold("scan", terms.dtype(), array.shape(), {.join = join, .count = chunk / 2, .own = own},
           [&](const Place& place, Expr step) {
             return terms.at(place.with(
                 axis, smaller(quotient(place[axis], chunk) * chunk + step, extent - 1)));
           });
  if (extent <= chunk) return cast(within, array.dtype());
  const Array totals =
      fold("scan", terms.dtype(), resized(array.shape(), axis, ceil_div(extent, chunk)),
           {join, chunk}, [&](const Place& place, Expr step) {
             // The last chunk's total is never used.
             return terms.at(place.with(axis, smaller(place[axis] * chunk + step, extent - 1)));
           });
  const Array before = scan(totals, axis, join, true);
  const auto both = [=](const Place& place) {
    const Expr value = apply(
        code_of(join), before.at(place.with(axis, quotient(place[axis], chunk))), within.at(place));
    return fit(value, array.dtype());
  };
  return {array.dtype(), array.shape(), both, "scan"};
}

Array sorted_order(const Array& array, bool descends) {
  const Array keys = map({array}, DType::int64, [=](std::span<const Expr> of) {
    Expr key = is_real(of[0].type()) ? apply(Code::rank, of[0]) : convert(of[0], Number::i64);
    if (of[0].type() == Number::u64) key = key ^ std::numeric_limits<Index>::min();
    return descends ? key ^ -1 : key;
  });
  const Index width = array.shape().back();
  const Array order = order_of_keys(keys);
  if (width == array.size()) return order.reshape(array.shape());
  const Array by_row = pick(
      order, order_of_keys(map(order, [=](Expr position) { return quotient(position, width); })));
  return map(by_row, [=](Expr position) { return modulo(position, width); }).reshape(array.shape());
}

Array true_positions(const Array& array) {
  if (array.size() == 0) return counting({0}, 0);
  const Array marks = cast(cast(array, DType::boolean), DType::int64).reshape({array.size()});
  const Array seen = scan(marks.store(), 0, Join::sum).store();
  const Index count = integers_of(slice(seen, 0, array.size() - 1, 1)).front();
  return slice(count_less(seen, count + 1), 0, 1, count);
}

// Sorting the updates by target gives each row its own run of them, so nothing needs an atomic.
Array scatter_rows(const Scatter& scatter) {
  const Array& data = scatter.data;
  const Array& targets = scatter.targets;
  const Join join = scatter.join;
  if (targets.size() == 0) return data;
  if (data.dtype() != scatter.updates.dtype()) {
    throw InputError("its data and updates are of different types");
  }
  if (Array mapped = as_product_of_sums(scatter)) return mapped;
  if (Array tiled = scatter_in_tiles(scatter)) return tiled;
  if (Array passed = as_message_passing(scatter)) return passed;
  const Index rows = data.shape()[0];
  const Array order = order_of_keys(targets);
  // Messages of any other form, whose edges then need no sorting in later runs.
  if (const Buffer& sorted = order.buffer();
      sorted.stage != nullptr && join != Join::none && targets.size() > rows) {
    sorted.stage->settle({sorted.value});
  }
  const Array starts = count_less(pick(targets, order), rows + 1);
  const auto start = [starts](const Place& place, Index later) {
    return starts.at(place.of({place[0] + later}));
  };
  const auto update = [=](const Place& place, Expr position) {
    return scatter.updates.at(place.with(0, order.at(place.of({position}))));
  };
  if (join == Join::none) {
    return {data.dtype(), data.shape(),
            [=](const Place& place) {
              return select(start(place, 1) > start(place, 0), update(place, start(place, 1) - 1),
                            data.at(place));
            },
            "scatter"};
  }
  const auto own = [&](const Place& place) { return start(place, 1) - start(place, 0) + 1; };
  const Array joined =
      fold("scatter", data.dtype(), data.shape(),
           {.join = join, .count = 1 + targets.size() / std::max<Index>(rows, 1), .own = own},
           [&](const Place& place, Expr step) {
             return select(step > 0, update(place, start(place, 0) + step - 1), data.at(place));
           });
  return with_origin(joined, scatter);
}

Array with_origin(const Array& result, const Scatter& scatter) {
  const SharedMemory memory = Sketch(result.store()).whole_memory();
  if (memory && memory->stage() != nullptr) {
    memory->stage()->set_origin(memory->buffer().value, scatter);
  }
  return result;
}

}  // namespace vicinal::imported
