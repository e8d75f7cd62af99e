#include "vicinal/import/array.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/sketch.hpp"
#include "vicinal/import/views.hpp"

namespace vicinal::imported {

Place Place::with(Index axis, Expr coordinate) const {
  Place other = *this;
  other.axes.at(axis) = coordinate;
  return other;
}

Place Place::part(Index first, Index end) const {
  return of({axes.begin() + first, axes.begin() + end});
}

Place Place::operator+(const Place& more) const {
  Place both = *this;
  both.axes.insert(both.axes.end(), more.axes.begin(), more.axes.end());
  return both;
}

Index count_of(const Shape& shape) {
  constexpr Index most = Index{1} << 48;
  Index count = 1;
  for (const Index extent : shape) {
    if (extent < 0) throw InputError(fmt::format("{} is not a shape", to_string(shape)));
    if (extent > most / count) {
      throw InputError(fmt::format("an array of shape {} fits in no memory", to_string(shape)));
    }
    count *= std::max<Index>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Array::Array(const Tensor& tensor) : Array(Buffer{tensor}, tensor.shape()) {}

Array::Array(const Buffer& buffer, const Shape& shape) {
  const DType dtype = buffer.constant ? buffer.constant.dtype() : buffer.value.dtype();
  *this = {std::make_shared<Memory>(Memory{{dtype, count_of(shape)}, buffer}), dtype, shape};
}

Array::Array(const SharedMemory& memory, DType dtype, Shape shape)
    : state_(std::make_shared<State>(State{dtype, std::move(shape), "copy", {}, memory})) {}

Array::Array(DType dtype, Shape shape, Element element, std::string name)
    : state_(std::make_shared<State>(
          State{dtype, std::move(shape), std::move(name), std::move(element)})) {
  count_of(state_->shape);
}

Array Array::named(std::string name) const {
  if (!state_->memory) state_->name = std::move(name);
  return *this;
}

Expr Array::at(const Place& place) const {
  Kernel& kernel = *place.kernel;
  ++kernel.visits;
  if (std::ssize(place.axes) != rank()) {
    throw InputError("its inputs have the wrong numbers of axes");
  }
  if (size() == 0) return kernel.whole(0, ir::number_for(dtype()));
  if (state_->memory) return kernel.load(state_->memory, kernel.flatten(place.axes, shape()));
  const Expr value = state_->element(place);
  if (value.type() != ir::number_for(dtype())) {
    throw InputError("its inputs are of different types");
  }
  return value;
}

Sketch Array::absorb() const {
  Sketch sketch(*this);
  for (const Expr load : sketch.loads()) {
    const Memory& read = *sketch.memory_of(load);
    if (!read.pending || read.form.size != size() || sketch.is_load(sketch.value())) continue;
    if (const Array view = read.pending->absorb(sketch, load)) {
      become(view);
      return Sketch(*this);
    }
  }
  return sketch;
}

const Array& Array::store() const {
  if (!state_->memory) return store(absorb());
  state_->memory->buffer();
  return *this;
}

const Array& Array::store(const Sketch& sketch) const {
  if (state_->memory) return store();
  if (const std::optional<View> view = sketch.view(); view && view->scale == 1) {
    view->memory->buffer();
    become(view->array(dtype(), shape()));
    return *this;
  }
  const Axes order = sketch.memory_order();
  // A copy of this handle's state, which is about to change.
  const Array moved = transpose(Array(dtype(), shape(), state_->element, name()), order);
  const SharedMemory held = cast(moved, sketch.storage_type()).memory();
  held->buffer();
  become(transpose(Array(held, dtype(), moved.shape()), inverse_of(order)));
  return *this;
}

const Array& Array::make_cheap() const {
  if (state_->memory) return *this;
  const Sketch sketch(*this);
  return sketch.has_arithmetic() || sketch.is_large() ? store() : *this;
}

const SharedMemory& Array::memory() const {
  if (state_->memory && state_->memory->form.dtype == dtype()) return state_->memory;
  if (const SharedMemory whole = absorb().whole_memory(); whole && whole->form.dtype == dtype()) {
    become({whole, dtype(), shape()});
    return state_->memory;
  }
  Kernel kernel;
  const Expr value = at({&kernel, kernel.unflatten(kernel.counter(Code::item, size()), shape())});
  const Buffer made = kernel.run(value, name(), dtype(), shape());
  if (made.stage != nullptr) {
    Array origin;
    origin.state_ = std::make_shared<State>(*state_);
    made.stage->set_origin(made.value, origin);
  }
  become({made, shape()});
  return state_->memory;
}

Array Array::reshape(const Shape& new_shape) const {
  if (count_of(new_shape) != size()) {
    throw InputError(fmt::format("an array of shape {} cannot take the shape {}",
                                 to_string(shape()), to_string(new_shape)));
  }
  if (new_shape == shape()) return *this;
  if (state_->memory) return {state_->memory, dtype(), new_shape};
  return {dtype(), new_shape,
          [old = *this, new_shape](const Place& place) {
            Kernel& kernel = *place.kernel;
            return old.at(
                place.of(kernel.unflatten(kernel.flatten(place.axes, new_shape), old.shape())));
          },
          name()};
}

Tensor Array::values() const {
  const Buffer& held = buffer();
  return (held.constant ? held.constant : held.stage->evaluate(held.value)).reshape(shape());
}

Expr checked(const Place& place, Expr index, Index extent, const std::string& fault) {
  if (index.type() != Number::i64) throw InputError("its indices must be signed integers");
  return place.kernel->check(select(index < 0, index + extent, index), place.whole(extent), fault);
}

}  // namespace vicinal::imported
