#include "vicinal/import/array.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace vicinal::imported {
namespace {

/// Past these a kernel is slow to compile, and its formula deep to write.
constexpr std::size_t most_instructions = 160;
constexpr int most_visits = 200;

Expr load(Kernel& kernel, const std::shared_ptr<const Buffer>& buffer, formula::Operand operand,
          Expr position) {
  const Number type = formula::number_for(operand.dtype);
  if (operand.size == 0) return kernel.whole(0, type);
  if (operand.size == 1 && buffer->constant) {
    if (operand.dtype == DType::int64) return kernel.whole(*buffer->constant.data<Index>());
    if (is_float(operand.dtype)) return kernel.real(buffer->constant.view().row(0)[0], type);
  }
  const auto place =
      static_cast<std::size_t>(std::ranges::find(kernel.buffers, buffer) - kernel.buffers.begin());
  if (place == kernel.buffers.size()) {
    kernel.buffers.push_back(buffer);
    kernel.operands.push_back(operand);
  }
  return kernel.add({.code = Code::load, .type = type, .a = position.place, .bits = place});
}

Place place_of_item(Kernel& kernel, const Shape& shape) {
  return {&kernel, kernel.unflatten(kernel.add({Code::item, Number::i64}), shape)};
}

Array run_formula(const Kernel& kernel, formula::Formula made, const std::string& name, DType dtype,
                  const Shape& shape) {
  made.output = {dtype, count_of(shape)};
  std::vector<Buffer> inputs;
  std::map<std::uint64_t, std::size_t> places;
  for (formula::Instruction& each : made.code) {
    if (each.code != Code::load) continue;
    const auto [place, is_new] = places.try_emplace(each.bits, inputs.size());
    if (is_new) {
      inputs.push_back(*kernel.buffers[each.bits]);
      made.inputs.push_back(kernel.operands[each.bits]);
    }
    each.bits = place->second;
  }
  return add_op(inputs, dtype, shape, [&](Stage& stage) {
    for (formula::Instruction& each : made.code) {
      if (each.code == Code::check) each.bits = stage.add_fault(kernel.faults[each.bits]);
    }
    Op op{.name = name, .cost = cost_of(made)};
    op.plan = [made, &context = stage.graph().context(),
               fault = stage.fault()](const Operands& at) {
      formula::Buffers buffers{{}, at.outputs.front().storage().data.get(), fault};
      for (const Tensor& input : at.inputs) buffers.inputs.push_back(input.storage().data.get());
      return plan(context, made, buffers);
    };
    return op;
  });
}

Expr as_element(Expr value, DType dtype) {
  if (value.type() != formula::number_for(dtype)) {
    throw InputError("its inputs are of different types");
  }
  return value;
}

}  // namespace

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

Array::Array(const Tensor& tensor)
    : state_(std::make_shared<State>(State{
          tensor.dtype(), tensor.shape(), "copy", {}, std::make_shared<Buffer>(Buffer{tensor})})) {}

Array::Array(Stage& stage, Value value, Shape shape)
    : state_(std::make_shared<State>(State{value.dtype(),
                                           std::move(shape),
                                           "copy",
                                           {},
                                           std::make_shared<Buffer>(Buffer{{}, &stage, value})})) {}

Array::Array(DType dtype, Shape shape, Element element, std::string name)
    : state_(std::make_shared<State>(
          State{dtype, std::move(shape), std::move(name), std::move(element)})) {
  count_of(state_->shape);
}

Array Array::named(std::string name) const {
  if (!is_stored()) state_->name = std::move(name);
  return *this;
}

Expr Array::at(const Place& place) const {
  Kernel& kernel = *place.kernel;
  ++kernel.visits;
  if (std::ssize(place.axes) != rank()) {
    throw InputError("its inputs have the wrong numbers of axes");
  }
  if (size() == 0) return kernel.whole(0, formula::number_for(dtype()));
  if (!is_stored()) return as_element(state_->element(place), dtype());
  return load(kernel, state_->buffer, {dtype(), size()}, kernel.flatten(place.axes, shape()));
}

Array::Effort Array::effort() const {
  Kernel kernel;
  Place place{&kernel, {}};
  for (std::uint64_t axis = 0; axis < shape().size(); ++axis) {
    place.axes.push_back(kernel.add({.code = Code::item, .type = Number::i64, .bits = axis}));
  }
  const formula::Formula made = kernel.finish(at(place));
  Effort effort{.is_large = made.code.size() > most_instructions || kernel.visits > most_visits,
                .varies_along = std::vector<bool>(rank())};
  for (const formula::Instruction& each : made.code) {
    if (each.code == Code::load && !kernel.buffers[each.bits]->constant) effort.is_constant = false;
    if (each.code == Code::item) effort.varies_along[each.bits] = true;
    effort.has_arithmetic |= each.code > Code::rank && is_real(each.type);
  }
  return effort;
}

const Array& Array::store() const {
  if (is_stored()) return *this;
  Kernel kernel;
  const Expr value = at(place_of_item(kernel, shape()));
  state_->buffer =
      run_formula(kernel, kernel.finish(value), name(), dtype(), shape()).state_->buffer;
  state_->element = {};
  state_->name = "copy";
  return *this;
}

const Array& Array::make_cheap() const {
  if (is_stored()) return *this;
  const Effort each = effort();
  return each.has_arithmetic || each.is_large ? store() : *this;
}

Array Array::reshape(const Shape& new_shape) const {
  if (count_of(new_shape) != size()) {
    throw InputError(fmt::format("an array of shape {} cannot take the shape {}",
                                 to_string(shape()), to_string(new_shape)));
  }
  if (new_shape == shape()) return *this;
  const auto element = [old = *this, new_shape](const Place& place) {
    return old.at(place.of(
        place.kernel->unflatten(place.kernel->flatten(place.axes, new_shape), old.shape())));
  };
  Array view(dtype(), new_shape, is_stored() ? Element() : element, name());
  view.state_->buffer = state_->buffer;
  return view;
}

Tensor Array::values() const {
  const Buffer& held = buffer();
  return (held.constant ? held.constant : held.stage->evaluate(held.value)).reshape(shape());
}

Array add_op(const std::vector<Buffer>& inputs, DType dtype, const Shape& shape,
             const std::function<Op(Stage&)>& make) {
  if (count_of(shape) == 0) return Array(Tensor::host(dtype, shape));
  const auto add_to = [&](Stage& stage) {
    Node node{make(stage), {}};
    for (const Buffer& input : inputs) {
      node.inputs.push_back(input.constant ? stage.constant(input.constant) : input.value);
    }
    return stage.graph()
        .add(std::move(node), {Layout::contiguous(dtype, shape.empty() ? Shape{1} : shape)})
        .front();
  };
  for (const Buffer& input : inputs) {
    if (input.stage != nullptr) return {*input.stage, add_to(*input.stage), shape};
  }
  Context host(Device::cpu());
  DeviceWeights none;
  Stage now(host, none);
  return Array(now.evaluate(add_to(now)).reshape(shape));
}

Array fold(const std::string& name, DType dtype, const Shape& shape, const Steps& steps,
           const std::function<Expr(const Place&, Expr)>& term) {
  Kernel kernel;
  const Place place = place_of_item(kernel, shape);
  const Expr value = as_element(term(place, kernel.add({Code::step, Number::i64})), dtype);
  formula::Formula made =
      kernel.finish(value, steps.own ? std::optional(steps.own(place)) : std::nullopt);
  made.join = steps.join;
  made.steps = steps.count;
  made.steps_are_adjacent = steps.are_adjacent;
  return run_formula(kernel, std::move(made), name, dtype, shape);
}

Expr checked(const Place& place, Expr index, Index extent, const std::string& fault) {
  if (index.type() != Number::i64) throw InputError("its indices must be signed integers");
  Kernel& kernel = *place.kernel;
  const auto number =
      static_cast<std::size_t>(std::ranges::find(kernel.faults, fault) - kernel.faults.begin());
  if (number == kernel.faults.size()) kernel.faults.push_back(fault);
  const Expr from_start = select(index < 0, index + extent, index);
  return kernel.add({.code = Code::check,
                     .type = Number::i64,
                     .a = from_start.place,
                     .b = place.whole(extent).place,
                     .bits = number});
}

}  // namespace vicinal::imported
