#include "vicinal/import/kernel.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/import/array.hpp"

namespace vicinal::imported {
namespace {

template <class T>
std::uint64_t number_in(std::vector<T>& all, const T& one) {
  const auto number = static_cast<std::size_t>(std::ranges::find(all, one) - all.begin());
  if (number == all.size()) all.push_back(one);
  return number;
}

std::optional<Expr> known_element(Kernel& kernel, const Tensor& constant, Expr position) {
  const Index place = position.known().value_or(-1);
  if (!constant || place < 0 || place >= constant.size()) return std::nullopt;
  if (constant.dtype() == DType::int64) return kernel.whole(constant.data<Index>()[place]);
  if (constant.dtype() == DType::int32) return kernel.whole(constant.data<std::int32_t>()[place]);
  if (!is_float(constant.dtype())) return std::nullopt;
  return kernel.real(constant.view().row(0)[place], Number::f32);
}

Shape recipe_of(const ir::LoopNest& nest) {
  Shape recipe{nest.results.front(), nest.loop.steps, nest.loop.is_written ? 1 : 0};
  const auto add = [&](auto... parts) { (recipe.push_back(static_cast<Index>(parts)), ...); };
  add(nest.output.dtype, nest.output.size);
  for (const ir::Operand& input : nest.inputs) add(input.dtype, input.size);
  for (const ir::Instruction& each : nest.code) {
    add(each.code, each.type, each.a, each.b, each.c, each.bits, each.range.most);
  }
  return recipe;
}

}  // namespace

Array Pending::absorb(const Sketch& /*reader*/, Expr /*load*/) const {
  return {};
}

const Buffer& Memory::buffer() {
  if (pending) held = std::exchange(pending, {})->run();
  return held;
}

bool Memory::may_hold(DType dtype) const {
  return form.dtype == dtype || (stage() != nullptr && form.dtype == stage()->storage_for(dtype));
}

SharedMemory defer(Stage* stage, ir::Operand form, std::shared_ptr<const Pending> pending) {
  auto memory = std::make_shared<Memory>(Memory{form, {.stage = stage}, std::move(pending)});
  if (stage == nullptr) memory->buffer();
  return memory;
}

Buffer add_op(const std::vector<Buffer>& inputs, DType dtype, const Shape& shape,
              const std::function<Op(Stage&)>& make, const std::function<Shape()>& recipe) {
  if (count_of(shape) == 0) return {Tensor::host(dtype, shape)};
  const Shape stored = shape.empty() ? Shape{1} : shape;
  const auto staged = std::ranges::find_if(inputs, &Buffer::stage);
  if (staged != inputs.end()) {
    Stage& stage = *staged->stage;
    Op op = make(stage);
    std::vector<Value> values;
    values.reserve(inputs.size());
    for (const Buffer& input : inputs) {
      values.push_back(input.constant ? stage.constant(input.constant) : input.value);
    }
    return {{}, &stage, stage.add(std::move(op), values, dtype, stored)};
  }
  std::vector<Tensor> constants(inputs.size());
  std::ranges::transform(inputs, constants.begin(), &Buffer::constant);
  const auto run_now = [&] {
    Context host(Device::cpu());
    Stage now(host, {});
    const Op op = make(now);
    Operands at{.outputs = {Tensor::host(dtype, stored)}};
    for (const Tensor& each : constants) at.inputs.push_back(each.reshape({each.size()}));
    if (op.workspace_bytes > 0) at.workspace = host.allocate(op.workspace_bytes);
    op.plan(at)();
    now.faults().throw_any();
    return at.outputs.front();
  };
  return {recipe ? SharedWeights::folded(recipe(), constants, run_now) : run_now()};
}

Expr Kernel::load(const SharedMemory& memory, Expr position) {
  const auto [dtype, size] = memory->form;
  const Number type = ir::number_for(dtype);
  if (size == 1) position = whole(0);
  if (const auto known = known_element(*this, memory->held.constant, position)) return *known;
  constexpr int most_visits = 2000;
  if (sees_through && memory->held.value && visits < most_visits) {
    if (const auto* made = memory->stage()->origin<Array>(memory->held.value)) {
      return made->at({this, unflatten(position, made->shape())});
    }
  }
  return add({.code = Code::load,
              .type = type,
              .a = position.place,
              .bits = number_in(memories, memory),
              .range = type == Number::i64 ? ir::range_of(dtype) : ir::Range()});
}

Expr Kernel::check(Expr index, Expr extent, const std::string& fault) {
  if (index.range().lies_in({0, extent.range().least - 1})) return index;
  if (sees_through) {
    const auto known = std::ranges::find_if(code(), [&](const ir::Instruction& each) {
      return each.code == Code::check && each.a == index.place && each.b == extent.place;
    });
    if (known != code().end()) return index.operand(static_cast<int>(known - code().begin()));
  }
  return add({.code = Code::check,
              .type = Number::i64,
              .a = index.place,
              .b = extent.place,
              .bits = number_in(faults, fault)});
}

Stage* Kernel::stage() const {
  for (const SharedMemory& memory : memories) {
    if (memory->stage() != nullptr) return memory->stage();
  }
  return nullptr;
}

Expr Kernel::copy(Expr value, Substitutions& bound) {
  if (value.place == ir::no_operand) return value;
  if (const auto known = bound.find(value.place); known != bound.end()) return known->second;
  const ir::Instruction& each = value.made();
  const Expr a = copy(value.a(), bound);
  const Expr b = copy(value.b(), bound);
  const Expr c = copy(value.operand(each.c), bound);
  const Kernel& from = kernel_of(value);
  return bound[value.place] = each.code == Code::load    ? load(from.memory_of(value), a)
                              : each.code == Code::check ? check(a, b, from.faults[each.bits])
                                                         : remake(each, a, b, c);
}

Expr Kernel::copy_with_checks(Expr value, Substitutions bound) {
  for (int place = 0; place < std::ssize(value.builder->code()); ++place) {
    if (value.operand(place).made().code == Code::check) copy(value.operand(place), bound);
  }
  return copy(value, bound);
}

Buffer Kernel::run(Expr value, const std::string& name, DType dtype, const Shape& shape,
                   ir::Loop loop) const {
  ir::LoopNest made{finish({value})};
  made.output = {dtype, count_of(shape)};
  made.loop = loop;
  std::vector<SharedMemory> read;
  for (ir::Instruction& each : made.code) {
    if (each.code == Code::load) each.bits = number_in(read, memories[each.bits]);
  }
  std::vector<Buffer> inputs;
  for (const SharedMemory& memory : read) {
    inputs.push_back(memory->buffer());
    made.inputs.push_back(memory->form);
  }
  const auto make = [&](Stage& stage) {
    for (ir::Instruction& each : made.code) {
      if (each.code == Code::check) each.bits = stage.faults().add(faults[each.bits]);
    }
    Op op{.name = name, .cost = cost_of(made)};
    op.plan = [made, &context = stage.context(),
               fault = stage.faults().flag()](const Operands& at) {
      ir::Buffers buffers{{}, at.outputs.front().storage().data.get(), fault};
      for (const Tensor& input : at.inputs) buffers.inputs.push_back(input.storage().data.get());
      return plan(context, made, buffers);
    };
    return op;
  };
  return add_op(inputs, dtype, shape, make, [&] { return recipe_of(made); });
}

}  // namespace vicinal::imported
