#include <algorithm>

#include "vicinal/import/rules.hpp"
#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {
namespace {

/// Converters narrow a scatter's indices to int32, and not the gather's that are the same. One that
/// this would wrap round is out of range too.
Expr unnarrowed(Expr index) {
  const auto [least, most] = ir::range_of(DType::int32);
  const Expr masked = index - least;
  const bool is_narrowed =
      masked.made().code == Code::bit_and && masked.b().known() == most - least;
  return is_narrowed ? masked.a() + least : index;
}

/// With one entry along each axis that it only repeats along.
Array without_repeats(Array array) {
  for (Index axis = 0; const bool varies : Sketch(array).axes_of()) {
    if (!varies && array.shape()[axis] > 1) array = slice(array, axis, 0, 1);
    ++axis;
  }
  return array;
}

Array gather(const Call& call) {
  return take(call[0], checked_indices(call, call[1], call[0].shape()[call.axis(0)]), call.axis(0));
}

void require_indices_fit(const Array& data, const Array& indices, Index axis) {
  require(indices.rank() == data.rank() && std::ranges::equal(resized(indices.shape(), axis, 0),
                                                              data.shape(), std::less_equal()),
          "indices of shape {} do not fit data of shape {}", to_string(indices.shape()),
          to_string(data.shape()));
}

Array gather_elements(const Call& call) {
  require_indices_fit(call[0], call[1], call.axis(0));
  return take_along(call[0], checked_indices(call, call[1], call[0].shape()[call.axis(0)]),
                    call.axis(0));
}

/// The last axis of the indices holds places in data's axes from `batches` on. Gives, for each such
/// tuple, its position among the axes up to there.
Array positions_of_tuples(const Call& call, Index batches) {
  const Shape& shape = call[0].shape();
  const Array& indices = call[1];
  const Shape outer = part_of(indices.shape(), 0, indices.rank() - 1);
  const Shape indexed = part_of(shape, 0, batches + indices.shape().back());
  require(part_of(outer, 0, batches) == part_of(indexed, 0, batches),
          "the batches of its data and indices differ");
  Arrays parts;
  for (Index axis = batches; axis < std::ssize(indexed); ++axis) {
    parts.push_back(checked_indices(
        call, slice(indices, indices.rank() - 1, axis - batches, 1).reshape(outer), shape[axis]));
  }
  return {DType::int64, outer,
          [=](const Place& place) {
            Place whole = place.part(0, batches);
            for (const Array& part : parts) whole.axes.push_back(part.at(place));
            return place.kernel->flatten(whole.axes, indexed);
          },
          "indices"};
}

/// With the first `axes` as one.
Array merged(const Array& array, Index axes) {
  return array.reshape(joined({count_of(part_of(array.shape(), 0, axes))},
                              part_of(array.shape(), axes, array.rank())));
}

Array gather_tuples(const Call& call) {
  const Index batches = call.integer("batch_dims", 0);
  require(batches >= 0 && batches < call[1].rank(), "its batch_dims leave no axis of indices");
  const Array positions = positions_of_tuples(call, batches);
  return take(merged(call[0], batches + call[1].shape().back()), positions, 0);
}

Array scatter_as_asked(const Call& call, const Array& data, const Array& targets,
                       const Array& updates) {
  const std::string_view name =
      call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const Array rows = targets.reshape({targets.size()});
  if (name == "mean") {
    const auto ones = [](Index count) { return filled(DType::int64, {count, 1}, 1); };
    const Array counts = scatter_rows({ones(data.shape()[0]), rows, ones(rows.size()), Join::sum});
    const Array sums = scatter_rows({widest(data), rows, widest(updates), Join::sum});
    return cast(mean_from(sums, counts), data.dtype()).reshape(call[0].shape());
  }
  const std::map<std::string_view, Join> joins{{"none", Join::none},
                                               {"add", Join::sum},
                                               {"mul", Join::product},
                                               {"max", Join::max},
                                               {"min", Join::min}};
  return scatter_rows({data, rows, updates, joins.at(name)}).reshape(call[0].shape());
}

Array scatter_elements(const Call& call) {
  const Array& data = call[0];
  const Index axis = call.axis(0);
  Array indices = checked_indices(call, call[1], data.shape()[axis]);
  require_indices_fit(data, indices, axis);
  require(indices.shape() == call[2].shape(), "its indices and updates differ in shape");
  if (indices.size() == 0) return data;

  // Along the last axes the indices are often only repeated, as PyG's are. Whole rows then move,
  // and neither the indices nor the updates are ever stored at their full size.
  const std::vector<bool> varies = Sketch(indices).axes_of();
  Index leading = data.rank();
  for (; leading > axis + 1 && !varies[leading - 1] &&
         indices.shape()[leading - 1] == data.shape()[leading - 1];
       --leading) {
    indices = slice(indices, leading - 1, 0, 1);
  }
  const Shape rows = part_of(data.shape(), 0, leading);
  const Array targets(
      DType::int64, indices.shape(),
      [=](const Place& place) {
        return place.kernel->flatten(place.with(axis, indices.at(place)).part(0, leading).axes,
                                     rows);
      },
      "indices");
  return scatter_as_asked(call, as_matrix(data, leading), targets, as_matrix(call[2], leading));
}

Array scatter_tuples(const Call& call) {
  const Array targets = positions_of_tuples(call, 0);
  const Index axes = call[1].shape().back();
  require(
      call[2].shape() == joined(targets.shape(), part_of(call[0].shape(), axes, call[0].rank())),
      "its updates do not fit its indices and data");
  return scatter_as_asked(call, as_matrix(call[0], axes), targets,
                          as_matrix(call[2], targets.rank()));
}

Array non_zero(const Call& call) {
  const Array positions = true_positions(call[0]);
  const Shape shape = call[0].shape();
  return {DType::int64,
          {std::ssize(shape), positions.size()},
          [=](const Place& place) {
            Expr value = place.whole(0);
            for (Index axis = 0; const Expr coordinate :
                                 place.kernel->unflatten(positions.at(place.part(1, 2)), shape)) {
              value = select(equal(place[0], axis++), coordinate, value);
            }
            return value;
          },
          "indices"};
}

Array compress(const Call& call) {
  const Array data = call.has("axis") ? call[0] : merged(call[0], call[0].rank());
  const Index axis = call.has("axis") ? call.axis(0) : 0;
  return take(data, checked_indices(call, true_positions(call[1]), data.shape()[axis]), axis);
}

Array one_hot(const Call& call) {
  const Index depth = call.integer(1);
  const Index axis = axis_in(call.integer("axis", -1), call[0].rank() + 1);
  Shape shape = call[0].shape();
  shape.insert(shape.begin() + axis, 1);
  const Array values = call[2].reshape({2});
  const Array classes = cast(call[0], DType::int64).reshape(shape);
  return map({classes, counting(resized(shape, axis, depth), axis), slice(values, 0, 1, 1),
              slice(values, 0, 0, 1)},
             values.dtype(), [depth](auto of) {
               return select(equal(select(of[0] < 0, of[0] + depth, of[0]), of[1]), of[2], of[3]);
             });
}

Array cumulate(const Call& call) {
  const Index axis = axis_in(call.integer(1), call[0].rank());
  const Index extent = call[0].shape()[axis];
  const auto in_order = [&](const Array& x) {
    return call.flag("reverse") ? slice(x, axis, extent - 1, extent, -1) : x;
  };
  return in_order(scan(in_order(call[0]), axis,
                       call.layer.type == "CumSum" ? Join::sum : Join::product,
                       call.flag("exclusive")));
}

Array reverse_sequences(const Call& call) {
  const Array& x = call[0];
  const Index time = axis_in(call.integer("time_axis", 0), x.rank());
  const Array lengths =
      broadcast(along(call[1], call.integer("batch_axis", 1), x.rank()), x.shape());
  const Index steps = x.shape()[time];
  return {x.dtype(), x.shape(),
          [=, fault = call.outside(steps)](const Place& place) {
            const Expr length =
                place.kernel->check(lengths.at(place), place.whole(steps + 1), fault);
            const Expr own = select(place[time] < length, length - 1 - place[time], place[time]);
            return x.at(place.with(time, clamped(own, steps)));
          },
          "gather"};
}

Array write_to_cache(const Call& call) {
  const Array& cache = call[0];
  const Array& update = call[1];
  const Index axis = call.axis(-2);
  const Index room = cache.shape()[axis];
  require(axis > 0 && update.rank() == cache.rank() && update.shape()[axis] <= room &&
              resized(update.shape(), axis, room) == cache.shape(),
          "its update does not fit its cache");
  const Index count = update.shape()[axis];
  const Array firsts = broadcast(
      call.has(2) ? along(call[2], 0, cache.rank()) : filled(DType::int64, {}, 0), cache.shape());
  const bool wraps = call.choice("mode", {"linear", "circular"}) == "circular";
  return {cache.dtype(), cache.shape(),
          [=, fault = call.outside(room)](const Place& place) {
            const Expr first = place.kernel->check(
                firsts.at(place), place.whole(wraps ? Index{1} << 48 : room - count + 1), fault);
            const Expr own = wraps ? modulo(place[axis] + room - modulo(first, room), room)
                                   : place[axis] - first;
            return select(is_within(own, count), update.at(place.with(axis, clamped(own, count))),
                          cache.at(place));
          },
          "scatter"};
}

}  // namespace

Array checked_indices(const Call& call, const Array& given, Index extent) {
  require(extent > 0 || given.size() == 0, "an index lies outside an axis of 0 entries");
  Array indices = given;
  if (given.dtype() == DType::int32) {
    indices = map({given}, DType::int64, [](auto of) { return unnarrowed(of[0]); });
  }
  // Stored now, or what they gather would be stored later for its long formula.
  constexpr Index most_instructions = 24;
  if (Sketch(indices).instructions() > most_instructions) {
    indices = broadcast(without_repeats(indices).store(), given.shape());
  }
  return {DType::int64, indices.shape(),
          [=, fault = call.outside(extent)](const Place& place) {
            return checked(place, indices.at(place), extent, fault);
          },
          "indices"};
}

Rules index_rules() {
  return {{"Compress", {"axis", compress}},
          {"CumProd", {"exclusive reverse", cumulate}},
          {"CumSum", {"exclusive reverse", cumulate}},
          {"Gather", {"axis", gather}},
          {"GatherElements", {"axis", gather_elements}},
          {"GatherND", {"batch_dims", gather_tuples}},
          {"NonZero", {"", non_zero}},
          {"OneHot", {"axis", one_hot}},
          {"ReverseSequence", {"batch_axis time_axis", reverse_sequences}},
          {"Scatter", {"axis", scatter_elements}},
          {"ScatterElements", {"axis reduction", scatter_elements}},
          {"ScatterND", {"reduction", scatter_tuples}},
          {"TensorScatter", {"axis mode", write_to_cache}}};
}

}  // namespace vicinal::imported
