#include "vicinal/ops/formula/expr.hpp"

#include <algorithm>
#include <bit>

#include "vicinal/core/error.hpp"

namespace vicinal::formula {
namespace {

/// Axes of one entry do not count.
std::vector<Index> key_of(const std::vector<Expr>& coordinates, const Shape& shape) {
  std::vector<Index> key;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) key.insert(key.end(), {coordinates[axis].place, shape[axis]});
  }
  return key;
}

void require_alike(Expr a, Expr b) {
  if (a.type() != b.type()) throw InputError("its inputs are of different types");
}

/// Most arithmetic on places has a constant in it.
std::optional<Expr> simplified(Code code, Expr a, Expr b) {
  const auto x = a.known();
  const auto y = b.known();
  if (x && y && (code == Code::add || code == Code::subtract || code == Code::multiply)) {
    const auto left = static_cast<std::uint64_t>(*x);
    const auto right = static_cast<std::uint64_t>(*y);
    return like(a, static_cast<Index>(code == Code::add        ? left + right
                                      : code == Code::subtract ? left - right
                                                               : left * right));
  }
  if ((code == Code::add || code == Code::subtract) && y == 0) return a;
  if (code == Code::add && x == 0) return b;
  if (code == Code::multiply && (x == 0 || y == 1)) return a;
  if (code == Code::multiply && (y == 0 || x == 1)) return b;
  if (code == Code::subtract && a.place == b.place && !is_real(a.type())) return like(a, 0);
  return std::nullopt;
}

}  // namespace

Number Expr::type() const {
  return builder->instruction(*this).type;
}

std::optional<Index> Expr::known() const {
  const Instruction& made = builder->instruction(*this);
  if (made.code != Code::constant || is_real(made.type)) return std::nullopt;
  return static_cast<Index>(made.bits);
}

Expr Builder::whole(Index value, Number type) {
  if (is_real(type)) return real(static_cast<double>(value), type);
  return add({.code = Code::constant, .type = type, .bits = static_cast<std::uint64_t>(value)});
}

Expr Builder::real(double value, Number type) {
  const Expr exact = add({.code = Code::constant,
                          .type = is_real(type) ? type : Number::f64,
                          .bits = std::bit_cast<std::uint64_t>(value)});
  return convert(exact, type);
}

Expr Builder::add(const Instruction& instruction) {
  const auto [known, is_new] = places_.try_emplace(instruction, static_cast<int>(code_.size()));
  if (is_new) code_.push_back(instruction);
  return {this, known->second};
}

std::vector<Expr> Builder::unflatten(Expr position, const Shape& shape) {
  std::vector<Expr> coordinates(shape.size(), whole(0));
  const auto outermost =
      std::ranges::find_if(shape, [](Index extent) { return extent != 1; }) - shape.begin();
  Expr rest = position;
  for (Index axis = std::ssize(shape) - 1; axis >= outermost; --axis) {
    const Index extent = std::max<Index>(shape[axis], 1);
    coordinates[axis] = axis == outermost ? rest : modulo(rest, extent);
    rest = quotient(rest, extent);
  }
  if (outermost < std::ssize(shape)) positions_.emplace(key_of(coordinates, shape), position);
  return coordinates;
}

Expr Builder::flatten(const std::vector<Expr>& coordinates, const Shape& shape) {
  if (const auto known = positions_.find(key_of(coordinates, shape)); known != positions_.end()) {
    return known->second;
  }
  Expr position = whole(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) position = position * shape[axis] + coordinates[axis];
  }
  return position;
}

Formula Builder::finish(Expr result, std::optional<Expr> own_steps) const {
  // One more than its place, so that no_operand has a slot too.
  std::vector<int> moved(code_.size() + 1, no_operand);
  std::vector<bool> needed(moved.size());
  needed[result.place + 1] = needed[own_steps.value_or(result).place + 1] = true;
  for (std::size_t place = code_.size(); place > 0; --place) {
    const Instruction& each = code_[place - 1];
    if (each.code == Code::check) needed[place] = true;
    if (needed[place]) needed[each.a + 1] = needed[each.b + 1] = needed[each.c + 1] = true;
  }
  Formula formula;
  for (std::size_t place = 1; place < moved.size(); ++place) {
    if (!needed[place]) continue;
    const Instruction& each = code_[place - 1];
    moved[place] = static_cast<int>(formula.code.size());
    formula.code.push_back(
        {each.code, each.type, moved[each.a + 1], moved[each.b + 1], moved[each.c + 1], each.bits});
  }
  formula.result = moved[result.place + 1];
  if (own_steps) formula.own_steps = moved[own_steps->place + 1];
  return formula;
}

Expr apply(Code code, Expr a) {
  if (code == Code::rank) return a.builder->add({code, Number::i64, convert(a, Number::f64).place});
  if (!is_real(a.type())) return convert(apply(code, convert(a, Number::f64)), a.type());
  return a.builder->add({code, a.type(), a.place});
}

Expr apply(Code code, Expr a, Expr b) {
  require_alike(a, b);
  if (is_real(a.type()) ? code >= Code::bit_and : code > Code::remainder && code < Code::bit_and) {
    throw InputError(is_real(a.type()) ? "it is not defined for floats"
                                       : "it is not defined for integers");
  }
  if (const auto simple = simplified(code, a, b)) return *simple;
  return a.builder->add({code, a.type(), a.place, b.place});
}

Expr convert(Expr value, Number type) {
  if (value.type() == type) return value;
  return value.builder->add({Code::convert, type, value.place});
}

Expr is_true(Expr value) {
  return equal(value, 0) ^ 1;
}

Expr fit(Expr value, DType dtype) {
  if (dtype == DType::boolean) return is_true(value);
  value = convert(value, number_for(dtype));
  if (is_narrow(dtype)) {
    return apply(dtype == DType::float16 ? Code::as_float16 : Code::as_bfloat16, value);
  }
  if (is_real(value.type()) || size_of(dtype) == 8) return value;
  const Index values = Index{1} << (8 * size_of(dtype));
  return is_unsigned(dtype) ? value & (values - 1)
                            : ((value + values / 2) & (values - 1)) - values / 2;
}

Expr select_between(Expr condition, Expr yes, Expr no) {
  require_alike(yes, no);
  require_alike(condition, condition.builder->whole(0));
  if (const auto known = condition.known()) return *known != 0 ? yes : no;
  return condition.builder->add({Code::select, yes.type(), condition.place, yes.place, no.place});
}

Expr quotient(Expr place, Index divisor) {
  if (divisor <= 1) return place;
  if (const auto known = place.known()) return like(place, *known / divisor);
  return place.builder->add({Code::quotient, Number::i64, place.place, like(place, divisor).place});
}

}  // namespace vicinal::formula
