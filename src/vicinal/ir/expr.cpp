#include "vicinal/ir/expr.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "vicinal/core/error.hpp"

namespace vicinal::ir {
namespace {

void require_alike(Expr a, Expr b) {
  if (a.type() != b.type()) throw InputError("its inputs are of different types");
}

/// Most arithmetic on places has a constant in it, or an outcome that their ranges decide.
std::optional<Expr> simplified(Code code, Expr a, Expr b) {
  const Range x = a.range();
  const Range y = b.range();
  const auto is_mask_of = [](Expr mask, Range value) {
    const Index bits = mask.known().value_or(-1);
    return bits >= 0 && std::has_single_bit(static_cast<std::uint64_t>(bits) + 1) &&
           value.lies_in({0, bits});
  };
  switch (code) {
    case Code::add:
    case Code::subtract:
      return Sum::of(a).add(Sum::of(b), code == Code::add ? 1 : -1).written(*a.builder);
    case Code::multiply:
      if (const auto times = a.known()) return Sum().add(Sum::of(b), *times).written(*a.builder);
      if (const auto times = b.known()) return Sum().add(Sum::of(a), *times).written(*a.builder);
      break;
    case Code::max:
    case Code::min:
      if (x.least >= y.most) return code == Code::max ? a : b;
      if (y.least >= x.most) return code == Code::max ? b : a;
      break;
    case Code::less:
      if (x.most < y.least || x.least >= y.most) return like(a, x.most < y.least);
      break;
    case Code::bit_and:
      if (is_mask_of(b, x)) return a;
      if (is_mask_of(a, y)) return b;
      break;
    default:
      break;
  }
  return std::nullopt;
}

}  // namespace

Number Expr::type() const {
  return made().type;
}

std::optional<Index> Expr::known() const {
  if (made().code != Code::constant || is_real(type())) return std::nullopt;
  return static_cast<Index>(made().bits);
}

std::optional<double> Expr::known_real() const {
  if (made().code != Code::constant || !is_real(type())) return std::nullopt;
  return std::bit_cast<double>(made().bits);
}

Expr Builder::whole(Index value, Number type) {
  if (is_real(type)) return real(static_cast<double>(value), type);
  return add({.code = Code::constant, .type = type, .bits = static_cast<std::uint64_t>(value)});
}

Expr Builder::real(double value, Number type) {
  if (type == Number::i64 && std::abs(value) < 0x1p53) return whole(static_cast<Index>(value));
  const Expr exact = add({.code = Code::constant,
                          .type = is_real(type) ? type : Number::f64,
                          .bits = std::bit_cast<std::uint64_t>(value)});
  return convert(exact, type);
}

Expr Builder::counter(Code code, Index count, std::uint64_t id) {
  return add({.code = code, .type = Number::i64, .bits = id, .range = {0, count - 1}});
}

Expr Builder::add(Instruction instruction) {
  if (instruction.range == Range()) instruction.range = range_from_operands(*this, instruction);
  if (2 * code_.size() >= places_.size()) {
    places_.assign(std::max<std::size_t>(64, 4 * places_.size()), no_operand);
    for (int place = 0; const Instruction& each : code_) slot_of(each) = place++;
  }
  int& place = slot_of(instruction);
  if (place == no_operand) {
    place = static_cast<int>(code_.size());
    code_.push_back(instruction);
  }
  return {this, place};
}

int& Builder::slot_of(const Instruction& instruction) {
  std::uint64_t hash = instruction.bits;
  for (const int part : {static_cast<int>(instruction.code), instruction.a, instruction.b}) {
    hash = (hash + part) * 0x9e3779b97f4a7c15;
  }
  for (std::size_t slot = hash >> (std::countl_zero(places_.size()) + 1);; ++slot) {
    int& place = places_[slot & (places_.size() - 1)];
    if (place == no_operand || code_[place] == instruction) return place;
  }
}

Expr Builder::remake(const Instruction& each, Expr a, Expr b, Expr c) {
  if (each.code == Code::quotient) return quotient(a, b.known().value_or(1));
  if (each.code == Code::modulo) return modulo(a, b.known().value_or(1));
  if (each.code == Code::select) return select_between(a, b, c);
  if (each.code > Code::rank && each.b != no_operand) return apply(each.code, a, b);
  return add({each.code, each.type, a.place, b.place, c.place, each.bits, each.range});
}

std::vector<Expr> Builder::unflatten(Expr position, const Shape& shape) {
  std::vector<Expr> coordinates(shape.size(), whole(0));
  const auto outermost =
      std::ranges::find_if(shape, [](Index extent) { return extent != 1; }) - shape.begin();
  Expr rest = position;
  for (Index axis = std::ssize(shape) - 1; axis >= outermost; --axis) {
    const Index extent = std::max<Index>(shape[axis], 1);
    coordinates[axis] = axis == outermost ? rest : modulo(rest, extent);
    if (axis > outermost) rest = quotient(rest, extent);
  }
  return coordinates;
}

Expr Builder::flatten(const std::vector<Expr>& coordinates, const Shape& shape) {
  Sum position;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) position = Sum::of(coordinates[axis]).add(position, shape[axis]);
  }
  return position.written(*this);
}

Body Builder::finish(const std::vector<Expr>& results) const {
  // One more than its place, so that no_operand has a slot too.
  std::vector<int> moved(code_.size() + 1, no_operand);
  std::vector<bool> needed(moved.size());
  for (const Expr result : results) needed[result.place + 1] = true;
  for (std::size_t place = code_.size(); place > 0; --place) {
    const Instruction& each = code_[place - 1];
    if (each.code == Code::check) needed[place] = true;
    if (needed[place]) needed[each.a + 1] = needed[each.b + 1] = needed[each.c + 1] = true;
  }
  Body body;
  for (std::size_t place = 1; place < moved.size(); ++place) {
    if (!needed[place]) continue;
    moved[place] = static_cast<int>(body.code.size());
    Instruction& each = body.code.emplace_back(code_[place - 1]);
    for (int* operand : {&each.a, &each.b, &each.c}) *operand = moved[*operand + 1];
  }
  for (const Expr result : results) body.results.push_back(moved[result.place + 1]);
  return body;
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
  const auto simple = a.type() == Number::i64 ? simplified(code, a, b) : std::nullopt;
  if (simple) return *simple;
  return a.builder->add({code, a.type(), a.place, b.place});
}

Expr convert(Expr value, Number type) {
  if (value.type() == type) return value;
  if (type == Number::i64 && value.made().code == Code::convert && value.a().type() == type &&
      value.a().range().lies_in(exact_in_float)) {
    return value.a();
  }
  return value.builder->add({Code::convert, type, value.place});
}

Expr is_true(Expr value) {
  return equal(value, 0) ^ 1;
}

Expr fit(Expr value, DType dtype) {
  if (dtype == DType::boolean) return is_true(value);
  value = convert(value, number_for(dtype));
  if (is_16_bit(dtype)) {
    return apply(dtype == DType::float16 ? Code::as_float16 : Code::as_bfloat16, value);
  }
  if (is_real(value.type()) || size_of(dtype) == 8) return value;
  const auto [least, most] = range_of(dtype);
  return ((value - least) & (most - least)) + least;
}

Expr select_between(Expr condition, Expr yes, Expr no) {
  require_alike(yes, no);
  require_alike(condition, condition.builder->whole(0));
  if (const auto known = condition.known()) return *known != 0 ? yes : no;
  return condition.builder->add({Code::select, yes.type(), condition.place, yes.place, no.place});
}

Expr total(Join join, Expr term, std::optional<Expr> count) {
  return term.builder->add({.code = Code::total,
                            .type = term.type(),
                            .a = term.place,
                            .b = count.value_or(Expr()).place,
                            .bits = static_cast<std::uint64_t>(join)});
}

}  // namespace vicinal::ir
