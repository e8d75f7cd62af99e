// Writes a Formula with the operators of C++. What is written twice is computed once.
#pragma once

#include <map>
#include <optional>
#include <type_traits>

#include "vicinal/ops/formula/formula.hpp"

namespace vicinal::formula {

class Builder;

/// A value of a formula, good while its Builder lives.
struct Expr {
  Builder* builder = nullptr;
  int place = no_operand;

  Number type() const;
  /// Its value, if it is a constant integer.
  std::optional<Index> known() const;
};

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  Expr whole(Index value, Number type = Number::i64);
  Expr real(double value, Number type);
  Expr add(const Instruction& instruction);
  const Instruction& instruction(Expr value) const { return code_[value.place]; }

  /// A position in a contiguous array to its coordinates, and back. A round trip costs nothing.
  std::vector<Expr> unflatten(Expr position, const Shape& shape);
  Expr flatten(const std::vector<Expr>& coordinates, const Shape& shape);

  /// The instructions that `result` and `own_steps` need, and every check.
  Formula finish(Expr result, std::optional<Expr> own_steps = {}) const;

 private:
  std::vector<Instruction> code_;
  std::map<Instruction, int> places_;
  std::map<std::vector<Index>, Expr> positions_;
};

/// These throw an InputError if the types differ, or the code is not for them.
Expr apply(Code code, Expr a);
Expr apply(Code code, Expr a, Expr b);
Expr convert(Expr value, Number type);
/// Of any type, as 1 or 0.
Expr is_true(Expr value);
/// The value that an element of `dtype` would hold.
Expr fit(Expr value, DType dtype);
Expr select_between(Expr condition, Expr yes, Expr no);
Expr quotient(Expr place, Index divisor);

/// A number beside an Expr takes its type.
inline Expr like(Expr /*model*/, Expr value) {
  return value;
}

template <class T>
  requires std::is_arithmetic_v<T>
Expr like(Expr model, T value) {
  if constexpr (std::is_integral_v<T>) return model.builder->whole(value, model.type());
  return model.builder->real(static_cast<double>(value), model.type());
}

template <class A, class B>
concept HasExpr = std::is_same_v<A, Expr> || std::is_same_v<B, Expr>;

template <class A, class B>
  requires HasExpr<A, B>
Expr first_expr(A a, B b) {
  if constexpr (std::is_same_v<A, Expr>) {
    return a;
  } else {
    return b;
  }
}

#define VICINAL_OF_TWO(name, ...)                       \
  template <class A, class B>                           \
    requires HasExpr<A, B>                              \
  Expr name(A left, B right) {                          \
    const Expr a = like(first_expr(left, right), left); \
    const Expr b = like(a, right);                      \
    return __VA_ARGS__;                                 \
  }

VICINAL_OF_TWO(operator+, apply(Code::add, a, b))
VICINAL_OF_TWO(operator-, apply(Code::subtract, a, b))
VICINAL_OF_TWO(operator*, apply(Code::multiply, a, b))
VICINAL_OF_TWO(operator/, apply(Code::divide, a, b))
VICINAL_OF_TWO(operator&, apply(Code::bit_and, a, b))
VICINAL_OF_TWO(operator|, apply(Code::bit_or, a, b))
VICINAL_OF_TWO(operator^, apply(Code::bit_xor, a, b))
VICINAL_OF_TWO(larger, apply(Code::max, a, b))
VICINAL_OF_TWO(smaller, apply(Code::min, a, b))
// Each of these is 1 or 0.
VICINAL_OF_TWO(equal, convert(apply(Code::equal, a, b), Number::i64))
VICINAL_OF_TWO(operator<, convert(apply(Code::less, a, b), Number::i64))
VICINAL_OF_TWO(operator>, b < a)
VICINAL_OF_TWO(operator<=, is_real(a.type()) ? (a < b) | equal(a, b) : (b < a) ^ 1)
VICINAL_OF_TWO(operator>=, b <= a)
#undef VICINAL_OF_TWO

inline Expr operator-(Expr value) {
  return value * -1;
}

template <class A, class B>
Expr select(Expr condition, A yes, B no) {
  const Expr first = like(first_expr(yes, no), yes);
  return select_between(condition, first, like(first, no));
}

inline Expr modulo(Expr place, Index divisor) {
  return place - quotient(place, divisor) * divisor;
}

/// The nearest place from 0 to under `extent`.
inline Expr clamped(Expr place, Index extent) {
  return larger(smaller(place, extent - 1), 0);
}

inline Expr is_within(Expr place, Index extent) {
  return convert(place, Number::u64) < extent;
}

}  // namespace vicinal::formula
