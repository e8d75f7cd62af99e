#include "vicinal/import/folds.hpp"

#include <algorithm>

#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {
namespace {

/// A formula with totals. It takes in any elementwise work on its result.
class PendingFormula final : public Pending, public std::enable_shared_from_this<PendingFormula> {
 public:
  PendingFormula(std::string name, Shape shape, ir::Loop loop)
      : name_(std::move(name)), shape_(std::move(shape)), loop_(loop) {}

  Kernel& kernel() { return kernel_; }

  /// Of the element that it is writing.
  Expr position() {
    const Expr item = kernel_.counter(Code::item, items());
    return loop_.is_written ? item * loop_.steps + kernel_.counter(Code::step, loop_.steps) : item;
  }

  static SharedMemory finish(const std::shared_ptr<PendingFormula>& made, Expr value, DType held) {
    made->value_ = value;
    made->held_ = held;
    for (const SharedMemory& read : made->kernel_.memories) read->buffer();
    return defer(made->kernel_.stage(), {held, count_of(made->shape_)}, made);
  }

  Buffer run() const override {
    const Buffer made = kernel_.run(value_, name_, held_, shape_, loop_);
    const auto is_other_total = [](const ir::Instruction& each) {
      return each.code == Code::total &&
             (each.b != ir::no_operand || static_cast<Join>(each.bits) != Join::sum);
    };
    if (made.stage == nullptr) return made;
    const auto at = [whole = shared_from_this()](Kernel& other, Expr item) {
      Substitutions bound;
      for (const Expr part : Sketch::parts_of(whole->value_)) {
        if (part.made().code == Code::item) bound[part.place] = item;
      }
      return other.copy(whole->value_, bound);
    };
    const bool is_plain = !loop_.is_written && std::ranges::none_of(kernel_.code(), is_other_total);
    made.stage->set_origin(made.value, Fold{name_, loop_, items(), is_plain, at});
    return made;
  }

  Array absorb(const Sketch& reader, Expr load) const override {
    constexpr Index most_instructions = 300;
    const std::optional<View> view = reader.view_at(load);
    // Quantised values are stored as they are, since a product may well take the bytes.
    if ((held_ == DType::uint8 || held_ == DType::int8) && is_real(reader.dtype())) return {};
    const auto reads_it = [&](Expr other) { return reader.memory_of(other) == view->memory; };
    if (!view || !is_one_to_one(*view, reader.shape()) ||
        std::ranges::count_if(reader.loads(), reads_it) > 1 ||
        std::ssize(kernel_.finish({value_}).code) + reader.instructions() > most_instructions) {
      return {};
    }
    const auto both = std::make_shared<PendingFormula>(name_, shape_, loop_);
    const Expr place = both->position();
    Substitutions bound{{load.place, both->kernel_.copy_with_checks(value_, {})}};
    for (std::size_t axis = 0; const Index extent : reader.shape()) {
      if (extent > 1) {
        bound[reader.place().axes[axis].place] =
            modulo(quotient(place, view->strides[axis]), extent);
      }
      ++axis;
    }
    const DType held = view->memory->may_hold(reader.dtype()) ? held_ : reader.dtype();
    const Expr value = both->kernel_.copy_with_checks(reader.value(), bound);
    return View{finish(both, value, held), 0, view->strides}.array(reader.dtype(), reader.shape());
  }

 private:
  Index items() const { return count_of(shape_) / (loop_.is_written ? loop_.steps : 1); }

  static bool is_one_to_one(const View& view, const Shape& shape) {
    Axes order = axes_from(0, std::ssize(shape));
    std::ranges::sort(order, {}, [&](Index axis) { return view.strides[axis]; });
    Index stride = 1;
    for (const Index axis : order) {
      if (shape[axis] > 1 && view.strides[axis] != stride) return false;
      stride *= shape[axis];
    }
    return true;
  }

  std::string name_;
  Shape shape_;
  ir::Loop loop_;
  Kernel kernel_;
  Expr value_;
  DType held_ = DType::float32;
};

const char* name_of(Join join) {
  return std::array{"copy", "sum", "product", "max", "min"}.at(static_cast<std::size_t>(join));
}

/// A formula's own is that of a wider type, which would wrap in a narrow integer.
Expr identity_of(Kernel& kernel, Join join, DType dtype) {
  const Number type = ir::number_for(dtype);
  if ((join == Join::max || join == Join::min) && type == Number::i64) {
    const ir::Range range = ir::range_of(dtype);
    return kernel.whole(join == Join::max ? range.least : range.most);
  }
  return kernel.add({.code = Code::constant, .type = type, .bits = identity_bits(join, type)});
}

/// `inner` has the extents of the axes that go, and 1 for the others.
Array reduce_in_order(const Array& array, const Shape& inner, Steps steps) {
  Shape shape = array.shape();
  std::ranges::transform(shape, inner, shape.begin(), std::divides());
  const DType dtype = array.dtype();
  const auto term = [&](const Place& place, Expr step) {
    Place own = place.of(place.kernel->unflatten(step, inner));
    for (Index axis = 0; axis < array.rank(); ++axis) own.axes[axis] = own[axis] + place[axis];
    return array.at(own);
  };
  const auto innermost = std::find_if(array.shape().rbegin(), array.shape().rend(),
                                      [](Index extent) { return extent > 1; });
  steps.are_adjacent = inner.rbegin()[innermost - array.shape().rbegin()] > 1;
  // In two rounds a long one fills the device, and a sum keeps its accuracy.
  constexpr Index chunk = 2048;
  const Join join = steps.join;
  const Index count = steps.count;
  if (count <= 4 * chunk) return fold(name_of(join), dtype, shape, steps, term);
  const Array parts =
      fold(name_of(join), is_16_bit(dtype) ? DType::float32 : dtype,
           joined({ceil_div(count, chunk)}, shape), {join, chunk, steps.are_adjacent},
           [&](const Place& place, Expr step) {
             const Expr whole_step = place[0] * chunk + step;
             return select(whole_step < count,
                           term(place.part(1, array.rank() + 1), smaller(whole_step, count - 1)),
                           identity_of(*place.kernel, join, dtype));
           });
  return cast(reduce(parts, {0}, join), dtype).reshape(shape);
}

}  // namespace

Array fold(const std::string& name, DType dtype, const Shape& shape, const Steps& steps,
           const std::function<Expr(const Place&, Expr)>& term) {
  if (count_of(shape) == 0) return Array(Tensor::host(dtype, shape));
  const auto made =
      std::make_shared<PendingFormula>(name, shape, ir::Loop{steps.count, steps.are_adjacent});
  Kernel& kernel = made->kernel();
  const Place place{&kernel, kernel.unflatten(made->position(), shape)};
  const auto count = steps.own ? std::optional(steps.own(place)) : std::nullopt;
  const Index most_steps = count ? Index{1} << 48 : std::max<Index>(steps.count, 1);
  const Expr each = term(place, kernel.counter(Code::step, most_steps));
  if (each.type() != ir::number_for(dtype)) {
    throw InputError("its inputs are of different types");
  }
  const Expr all = total(steps.join, each, count);
  // What it takes in later must see an integer as it would be stored.
  const Expr value = is_real(dtype) ? all : fit(all, dtype);
  return {PendingFormula::finish(made, value, dtype == DType::float32 ? steps.held : dtype), dtype,
          shape};
}

Array reduce(const Array& array, const Axes& axes, Join join) {
  Shape shape = array.shape();
  Shape inner(shape.size(), 1);
  for (const Index axis : axes) std::swap(shape.at(axis), inner[axis]);
  Steps steps{join, count_of(inner)};
  if (steps.count == 1) return array;
  if (array.size() == 0) {
    return {array.dtype(), shape, [join, dtype = array.dtype()](const Place& place) {
              return identity_of(*place.kernel, join, dtype);
            }};
  }
  const Sketch sketch(array);
  if ((join == Join::max || join == Join::min) && !sketch.has_arithmetic()) {
    const std::vector<Expr> loads = sketch.loads();
    const Memory* read = loads.size() == 1 ? sketch.memory_of(loads[0]).get() : nullptr;
    if (read != nullptr && read->may_hold(array.dtype())) steps.held = read->form.dtype;
  }
  const Axes order = sketch.memory_order();
  Shape moved;
  for (const Index axis : order) moved.push_back(inner[axis]);
  return transpose(reduce_in_order(transpose(array, order), moved, steps), inverse_of(order));
}

Array mean(const Array& array, const Axes& axes) {
  const Array sums = reduce(widest(array), axes, Join::sum);
  const Index count = array.size() / std::max<Index>(sums.size(), 1);
  return map(sums, [count](Expr sum) { return sum / count; });
}

Array mean_from(const Array& sums, const Array& counts) {
  return map(sums, counts, [](Expr sum, Expr count) {
    const Expr by = convert(larger(count, 1), sum.type());
    return is_real(sum.type()) ? sum / by : select(sum < 0, sum - by + 1, sum) / by;
  });
}

Array normalize(const std::string& name, const Array& x, const Axes& axes,
                const std::function<Array(const Reducer&)>& make) {
  constexpr Index least_steps = 16;
  constexpr Index most_steps = 1 << 13;
  const Index first = x.rank() - std::ssize(axes);
  const Shape row = part_of(x.shape(), first, x.rank());
  const Index steps = count_of(row);
  const auto apart = [&] {
    return make([&](const Array& terms, Join join) { return reduce(terms, axes, join); })
        .named(name);
  };
  if (axes != axes_from(first, x.rank()) || steps < least_steps || steps > most_steps ||
      x.size() == 0) {
    return apart();
  }
  const Array y = make([&](const Array& terms, Join join) -> Array {
    return {terms.dtype(), terms.shape(), [=](const Place& place) {
              Kernel& kernel = *place.kernel;
              const Place along =
                  place.of(kernel.unflatten(kernel.counter(Code::step, steps), row));
              return total(join, terms.at(place.part(0, first) + along));
            }};
  });
  const auto made = std::make_shared<PendingFormula>(name, x.shape(), ir::Loop{steps, true, true});
  Kernel& kernel = made->kernel();
  const Place rows{&kernel, kernel.unflatten(kernel.counter(Code::item, x.size() / steps),
                                             part_of(x.shape(), 0, first))};
  const Expr value = y.at(rows + rows.of(kernel.unflatten(kernel.counter(Code::step, steps), row)));
  const DType held = y.dtype() == DType::float32 && x.dtype() == DType::float32
                         ? Sketch(x).storage_type()
                         : y.dtype();
  return {PendingFormula::finish(made, value, held), y.dtype(), x.shape()};
}

}  // namespace vicinal::imported
