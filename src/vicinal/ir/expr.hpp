// Writes scalar instructions with the operators of C++. What is written twice is computed once.
#pragma once

#include <deque>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "vicinal/core/tensor.hpp"
#include "vicinal/ir/scalar.hpp"

namespace vicinal::ir {

class Builder;

/// A scalar, good while its Builder lives.
struct Expr {
  Builder* builder = nullptr;
  int place = no_operand;

  Number type() const;
  const Instruction& made() const;
  Expr operand(int which) const { return {builder, which}; }
  Expr a() const { return operand(made().a); }
  Expr b() const { return operand(made().b); }
  Range range() const { return made().range; }
  /// Its value, if it is a constant integer; and if it is a constant float.
  std::optional<Index> known() const;
  std::optional<double> known_real() const;
  bool operator==(const Expr&) const = default;
};

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  Expr whole(Index value, Number type = Number::i64);
  Expr real(double value, Number type);
  /// An item or a step, from 0 to under `count`. Those of different ids differ.
  Expr counter(Code code, Index count, std::uint64_t id = 0);
  Expr add(Instruction instruction);
  /// Another builder's instruction on operands of this one, simplified anew.
  Expr remake(const Instruction& each, Expr a, Expr b, Expr c);
  const std::deque<Instruction>& code() const { return code_; }

  /// A position in a contiguous array to its coordinates, and back. A round trip costs nothing.
  std::vector<Expr> unflatten(Expr position, const Shape& shape);
  Expr flatten(const std::vector<Expr>& coordinates, const Shape& shape);

  /// The instructions that the results need, and every check.
  Body finish(const std::vector<Expr>& results) const;

 private:
  /// Where its place is, or else a slot with no_operand.
  int& slot_of(const Instruction& instruction);

  std::deque<Instruction> code_;
  std::vector<int> places_;  ///< a hash table of them, with open addressing
};

inline const Instruction& Expr::made() const {
  return builder->code()[place];
}

/// An i64 as a constant plus multiples of others. All sums are kept in this form, so that equal
/// ones are one value, and views of views come out as strides.
struct Sum {
  using Term = std::pair<int, Index>;  ///< a place and its factor

  std::vector<Term> terms;  ///< by place
  Index constant = 0;

  static Sum of(Expr value);
  Sum& add(const Sum& other, Index times = 1);
  Expr written(Builder& builder) const;
};

/// Where nothing is known, any i64.
Range range_from_operands(const Builder& builder, const Instruction& each);

/// These throw an InputError if the types differ, or the code is not for them.
Expr apply(Code code, Expr a);
Expr apply(Code code, Expr a, Expr b);
Expr convert(Expr value, Number type);
/// Of any type, as 1 or 0.
Expr is_true(Expr value);
/// The value that an element of `dtype` would hold.
Expr fit(Expr value, DType dtype);
Expr select_between(Expr condition, Expr yes, Expr no);
/// Of a place, which is not negative.
Expr quotient(Expr place, Index divisor);
Expr modulo(Expr place, Index divisor);
/// Over all steps, or the first `count`.
Expr total(Join join, Expr term, std::optional<Expr> count = {});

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

/// The nearest place from 0 to under `extent`.
inline Expr clamped(Expr place, Index extent) {
  return larger(smaller(place, extent - 1), 0);
}

inline Expr is_within(Expr place, Index extent) {
  return (place > -1) & (place < extent);
}

}  // namespace vicinal::ir
