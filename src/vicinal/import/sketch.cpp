#include "vicinal/import/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "vicinal/import/views.hpp"

namespace vicinal::imported {
namespace {

using ir::Sum;

bool is_rounding(Expr value) {
  return value.made().code == Code::as_float16 || value.made().code == Code::as_bfloat16;
}

Buffer packed_for(const dnn::Planned& planned, const Buffer& weights, Index offset) {
  const auto make = [&](Stage& /*stage*/) {
    Op op{.name = "pack", .cost = {.bytes = 2 * planned.packed_bytes}};
    op.plan = [pack = planned.pack, offset](const Operands& at) -> Work {
      return [pack, given = at.inputs[0].storage().data.get() + offset,
              packed = at.outputs[0].storage().data.get()] { pack(given, packed); };
    };
    return op;
  };
  return add_op({weights}, DType::uint8, {planned.packed_bytes}, make,
                [&] { return joined(planned.packing, {offset}); });
}

}  // namespace

bool View::is_whole(const Shape& shape) const {
  const Shape plain = Layout::contiguous(DType::int8, shape).strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != plain[axis]) return false;
  }
  return scale == 1 && offset == 0 && memory->form.size == count_of(shape);
}

Array View::array(DType dtype, const Shape& shape) const {
  if (is_whole(shape)) return {memory, dtype, shape};
  return {dtype, shape, [view = *this](const Place& place) {
            Sum position{.constant = view.offset};
            for (Index axis = 0; const Index stride : view.strides) {
              position.add(Sum::of(place[axis++]), stride);
            }
            return place.kernel->load(view.memory, position.written(*place.kernel));
          }};
}

Expr unrounded(Expr value) {
  while (is_rounding(value)) value = value.a();
  return value;
}

Sketch::Sketch(const Array& array, bool sees_through)
    : dtype_(array.dtype()), shape_(array.shape()), place_{kernel_.get(), {}} {
  kernel_->sees_through = sees_through;
  for (const Index extent : shape_) {
    place_.axes.push_back(extent <= 1
                              ? kernel_->whole(0)
                              : kernel_->counter(Code::item, extent, 1 + place_.axes.size()));
  }
  value_ = array.at(place_);
}

std::vector<Expr> Sketch::parts_of(Expr value, Expr but) {
  // One more than its place, so that no_operand has a slot too.
  std::vector<bool> needed(value.place + 2);
  needed.back() = true;
  std::vector<Expr> parts;
  for (int place = value.place; place >= 0; --place) {
    if (!needed[place + 1] || place == but.place) continue;
    const ir::Instruction& each = parts.emplace_back(value.operand(place)).made();
    needed[each.a + 1] = needed[each.b + 1] = needed[each.c + 1] = true;
  }
  return parts;
}

std::vector<Expr> Sketch::loads() const {
  std::vector<Expr> parts = parts_of(value_);
  std::erase_if(parts, std::not_fn(is_load));
  return parts;
}

bool Sketch::is_constant(Expr value) const {
  return std::ranges::none_of(parts_of(value), [&](Expr part) {
    return is_load(part) && memory_of(part)->stage() != nullptr;
  });
}

std::vector<bool> Sketch::axes_of(Expr value, Expr but) const {
  std::vector<bool> varies(shape_.size());
  for (const Expr part : parts_of(value, but)) {
    if (part.made().code == Code::item) varies.at(part.made().bits - 1) = true;
  }
  return varies;
}

std::vector<bool> Sketch::axes_of() const {
  std::vector<bool> varies(shape_.size());
  for (const ir::Instruction& each : kernel_->finish({value_}).code) {
    if (each.code == Code::item) varies.at(each.bits - 1) = true;
  }
  return varies;
}

bool Sketch::is_large() const {
  constexpr Index most_instructions = 160;
  constexpr int most_visits = 200;
  return kernel_->visits > most_visits || instructions() > most_instructions;
}

bool Sketch::has_arithmetic() const {
  return std::ranges::any_of(parts_of(value_), [](Expr part) {
    return part.made().code > Code::equal && is_real(part.type());
  });
}

std::optional<Scaled> Sketch::scaled_load() const {
  Scaled found{value_};
  std::vector<Code> roundings;
  while (!is_load(found.value)) {
    const Code code = found.value.made().code;
    const bool scales = code == Code::multiply || code == Code::divide;
    if (is_rounding(found.value)) {
      roundings.push_back(code);
      found.value = found.value.a();
    } else if (const auto by = scales ? found.value.b().known_real() : std::nullopt) {
      found = {found.value.a(), code == Code::divide ? found.scale / *by : found.scale * *by};
    } else if (const auto first = scales ? found.value.a().known_real() : std::nullopt;
               first && code == Code::multiply) {
      found = {found.value.b(), found.scale * *first};
    } else {
      return std::nullopt;
    }
  }
  // Rounding to the memory's own type may be left out.
  const DType held = memory_of(found.value)->form.dtype;
  const Code own = held == DType::float16 ? Code::as_float16 : Code::as_bfloat16;
  const auto is_own = [&](Code rounding) { return is_16_bit(held) && rounding == own; };
  if (has_checks() || !std::ranges::all_of(roundings, is_own)) return std::nullopt;
  return found;
}

std::optional<View> Sketch::view_at(Expr load) const {
  const Sum position = Sum::of(load.a());
  View view{memory_of(load), position.constant, Shape(shape_.size())};
  for (const auto& [place, stride] : position.terms) {
    const ir::Instruction& term = kernel_->code()[place];
    if (term.code != Code::item || stride < 0) return std::nullopt;
    view.strides.at(term.bits - 1) = stride;
  }
  if (!load.a().range().lies_in({0, view.memory->form.size - 1})) return std::nullopt;
  return view;
}

std::optional<View> Sketch::view() const {
  const std::optional<Scaled> found = scaled_load();
  if (!found) return std::nullopt;
  std::optional<View> view = view_at(found->value);
  if (view) view->scale = found->scale;
  return view;
}

SharedMemory Sketch::whole_memory() const {
  const std::optional<View> found = view();
  return found && found->is_whole(shape_) ? found->memory : nullptr;
}

Axes Sketch::memory_order() const {
  Shape best(shape_.size());
  Index most = 0;
  for (const Expr load : loads()) {
    const Memory& memory = *memory_of(load);
    if (memory.stage() == nullptr || memory.form.size < most) continue;
    // A term may be a window's place, or one that padding has clamped.
    Shape strides(shape_.size());
    for (const auto& [place, stride] : Sum::of(load.a()).terms) {
      const std::vector<bool> varies = axes_of(load.operand(place));
      for (std::size_t axis = 0; axis < varies.size(); ++axis) {
        if (varies[axis]) strides[axis] = std::max(strides[axis], stride);
      }
    }
    const auto is_placed = [](Index stride, Index extent) { return stride > 0 || extent <= 1; };
    if (!std::ranges::equal(strides, shape_, is_placed)) continue;
    best = strides;
    most = memory.form.size;
  }
  Axes order = axes_from(0, std::ssize(shape_));
  std::ranges::stable_sort(order, std::greater(), [&](Index axis) { return best[axis]; });
  return order;
}

DType Sketch::storage_type() const {
  // Such as a mask's lowest float, which must not become infinite.
  const auto is_huge = [](Expr part) {
    const double size = std::abs(part.known_real().value_or(0));
    return size > largest_float16 && std::isfinite(size);
  };
  if (std::ranges::any_of(parts_of(value_), is_huge)) return dtype_;
  for (const Expr load : loads()) {
    const Memory& memory = *memory_of(load);
    // Half, so that what is joined from two parts stays 16-bit.
    const bool is_bulk = 2 * memory.form.size >= count_of(shape_);
    if (is_bulk && memory.form.dtype != dtype_ && memory.may_hold(dtype_)) return memory.form.dtype;
  }
  return dtype_;
}

Array Sketch::array(Expr part, DType dtype, const Shape& shape,
                    const std::vector<Expr>& variables) const {
  return {dtype, shape,
          [whole = *this, part, variables](const Place& place) {
            Substitutions bound;
            for (const Expr axis : whole.place_.axes) bound[axis.place] = place.whole(0);
            for (Index axis = 0; const Expr variable : variables) {
              if (!variable.known()) bound[variable.place] = place[axis];
              ++axis;
            }
            return place.kernel->copy(part, bound);
          },
          "elementwise"};
}

Array Sketch::array(Expr part, DType dtype) const {
  Shape shape = shape_;
  for (Index axis = 0; const bool varies : axes_of(part)) {
    if (!varies) shape[axis] = 1;
    ++axis;
  }
  return array(part, dtype, shape, place_.axes);
}

bool is_zero(const Array& array) {
  const Sketch sketch(array);
  return sketch.value().known_real() == 0 || sketch.value().known() == 0;
}

bool are_all_zero(const Array& integers) {
  return Sketch(integers).stage() == nullptr &&
         std::ranges::all_of(integers_of(integers), std::logical_not());
}

View view_in(const Array& array, DType dtype, const std::function<bool(const View&)>& suits) {
  if (std::optional<View> view = array.absorb().view(); view && suits(*view)) {
    if (view->memory->stage() == nullptr && view->memory->form.dtype != dtype) {
      const auto [own, size] = view->memory->form;
      view->memory = cast(Array(view->memory, own, {size}), dtype).memory();
    }
    if (view->memory->form.dtype == dtype) return *view;
  }
  return {cast(array, dtype).memory(), 0, Layout::contiguous(dtype, array.shape()).strides};
}

View packed(const Array& array, DType dtype) {
  return view_in(array, dtype, [&](const View& view) { return view.is_whole(array.shape()); });
}

Buffer add_planned(const std::string& name, Cost cost, const dnn::Planned& planned,
                   const std::vector<View>& views, DType dtype, const Shape& shape) {
  std::vector<Buffer> inputs;
  std::vector<Index> offsets;
  for (const View& view : views) {
    inputs.push_back(view.memory->buffer());
    offsets.push_back(view.offset * size_of(view.memory->form.dtype));
  }
  if (planned.pack) inputs[1] = packed_for(planned, inputs[1], std::exchange(offsets[1], 0));
  return add_op(inputs, dtype, shape, [&](Stage& /*stage*/) {
    Op op{.name = name, .cost = cost, .workspace_bytes = planned.workspace_bytes};
    op.plan = [planned, offsets](const Operands& at) {
      std::vector<void*> data;
      data.reserve(offsets.size() + 1);
      for (const Tensor& input : at.inputs) {
        data.push_back(input.storage().data.get() + offsets[data.size()]);
      }
      data.push_back(at.outputs.front().storage().data.get());
      return planned.on(data, at.workspace);
    };
    return op;
  });
}

}  // namespace vicinal::imported
