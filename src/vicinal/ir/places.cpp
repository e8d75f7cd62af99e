// Arithmetic on places: sums in one form, ranges, and divisions that undo multiplications.
#include <algorithm>
#include <numeric>

#include "vicinal/ir/expr.hpp"

namespace vicinal::ir {
namespace {

constexpr Range any_place{0, Index{1} << 52};

/// It wraps, as a formula's own arithmetic does.
Index plus_times(Index sum, Index a, Index b) {
  return static_cast<Index>(static_cast<std::uint64_t>(sum) +
                            static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

Range range_of_product(Range x, Range y) {
  Range hull{Range().most, Range().least};
  for (const Index a : {x.least, x.most}) {
    for (const Index b : {y.least, y.most}) {
      Index product = 0;
      if (__builtin_mul_overflow(a, b, &product)) return {};
      hull = {std::min(hull.least, product), std::max(hull.most, product)};
    }
  }
  return hull;
}

Range range_of_sum(Range x, Range y) {
  Range sum;
  const bool overflows = __builtin_add_overflow(x.least, y.least, &sum.least) ||
                         __builtin_add_overflow(x.most, y.most, &sum.most);
  return overflows ? Range() : sum;
}

Range range_of_sum(const Builder& builder, const Sum& sum) {
  Range range{sum.constant, sum.constant};
  for (const auto& [place, factor] : sum.terms) {
    range = range_of_sum(range, range_of_product(builder.code()[place].range, {factor, factor}));
  }
  return range;
}

/// A new one has the factor 0.
std::vector<Sum::Term>::iterator term_in(Sum& sum, int place) {
  sum.terms.reserve(4);
  const auto found = std::ranges::lower_bound(sum.terms, place, {}, &Sum::Term::first);
  return found != sum.terms.end() && found->first == place ? found
                                                           : sum.terms.emplace(found, place, 0);
}

/// Finds a remainder with its quotient beside it, and puts their dividend in their place. Beside a
/// remainder of that quotient, the two become one remainder.
bool rejoin(Builder& builder, Sum& sum) {
  for (const auto& [place, factor] : sum.terms) {
    const Expr rest{&builder, place};
    if (rest.made().code != Code::modulo) continue;
    const Index divisor = rest.b().known().value_or(1);
    const Index times = plus_times(0, factor, divisor);
    const auto is_taken = [&](const auto& term) { return term.second == times; };
    const auto taken = std::ranges::find_if(sum.terms, is_taken);
    if (taken == sum.terms.end()) continue;
    const Expr rows = quotient(rest.a(), divisor);
    if (const Expr row{&builder, taken->first};
        row.made().code == Code::modulo && row.a() == rows) {
      const Expr both = modulo(rest.a(), divisor * row.b().known().value_or(1));
      sum.add(Sum::of(rest).add(Sum::of(row), divisor).add(Sum::of(both), -1),
              plus_times(0, factor, -1));
      return true;
    }
    const Sum whole = Sum::of(rows);
    const auto is_there = [&](const auto& term) {
      return std::ranges::binary_search(sum.terms,
                                        Sum::Term(term.first, plus_times(0, term.second, times)));
    };
    if (!std::ranges::all_of(whole.terms, is_there)) continue;
    sum.add(Sum().add(whole, divisor).add(Sum::of(rest)).add(Sum::of(rest.a()), -1),
            plus_times(0, factor, -1));
    return true;
  }
  return false;
}

struct Split {
  Sum times;
  Sum rest;
};

/// sum = divisor * times + rest, where the rest has the terms that the divisor does not divide.
Split split(const Sum& sum, Index divisor) {
  Split parts{{.constant = sum.constant / divisor}, {.constant = sum.constant % divisor}};
  for (const auto& [place, factor] : sum.terms) {
    if (factor % divisor == 0) {
      parts.times.terms.emplace_back(place, factor / divisor);
    } else {
      parts.rest.terms.emplace_back(place, factor);
    }
  }
  return parts;
}

Expr divided(Code code, Expr place, Index divisor);

/// Of a place that has no term which the divisor divides.
Expr divided_rest(Code code, Expr place, Index divisor) {
  Builder& builder = *place.builder;
  const bool is_modulo = code == Code::modulo;
  if (place.range().most < divisor) return is_modulo ? place : builder.whole(0);
  const Sum sum = Sum::of(place);
  for (const auto& [term, factor] : sum.terms) {
    const Index common = std::gcd(factor % divisor, divisor);
    const auto [times, rest] = split(sum, common);
    if (common == 1 || !range_of_sum(builder, rest).lies_in({0, common - 1})) continue;
    const Expr coarse = divided(code, times.written(builder), divisor / common);
    return is_modulo ? coarse * common + rest.written(builder) : coarse;
  }
  const Code inner = place.made().code;
  const Index first =
      inner == Code::quotient || inner == Code::modulo ? place.b().known().value_or(1) : 1;
  if (inner == Code::quotient && !is_modulo) return quotient(place.a(), first * divisor);
  if (inner == Code::modulo && first % divisor == 0) {
    return is_modulo ? modulo(place.a(), divisor)
                     : modulo(quotient(place.a(), divisor), first / divisor);
  }
  return builder.add({code, Number::i64, place.place, builder.whole(divisor).place});
}

Expr divided(Code code, Expr place, Index divisor) {
  Builder& builder = *place.builder;
  if (divisor <= 1) return code == Code::modulo ? builder.whole(0) : place;
  const auto [times, rest] = split(Sum::of(place), divisor);
  if (!range_of_sum(builder, rest).lies_in(any_place)) {
    return builder.add({code, Number::i64, place.place, builder.whole(divisor).place});
  }
  const Expr part = divided_rest(code, rest.written(builder), divisor);
  return code == Code::modulo ? part : Sum::of(part).add(times).written(builder);
}

}  // namespace

Sum Sum::of(Expr value) {
  Sum sum;
  // `written` makes a chain that leans left, of plain terms.
  for (bool is_last = false; !is_last; value = value.a()) {
    is_last = value.made().code != Code::add;
    const Expr term = is_last ? value : value.b();
    const auto factor = term.made().code == Code::multiply ? term.b().known() : std::nullopt;
    if (const auto constant = term.known()) {
      sum.constant = *constant;
    } else {
      term_in(sum, factor ? term.a().place : term.place)->second = factor.value_or(1);
    }
  }
  return sum;
}

Sum& Sum::add(const Sum& other, Index times) {
  constant = plus_times(constant, other.constant, times);
  for (const auto& [place, factor] : other.terms) {
    const auto held = term_in(*this, place);
    held->second = plus_times(held->second, factor, times);
    if (held->second == 0) terms.erase(held);
  }
  return *this;
}

Expr Sum::written(Builder& builder) const {
  Sum sum = *this;
  while (rejoin(builder, sum)) {
  }
  int chain = no_operand;
  const auto append = [&](int term) {
    chain = chain == no_operand ? term : builder.add({Code::add, Number::i64, chain, term}).place;
  };
  for (const auto& [place, factor] : sum.terms) {
    append(
        factor == 1
            ? place
            : builder.add({Code::multiply, Number::i64, place, builder.whole(factor).place}).place);
  }
  if (sum.constant != 0 || chain == no_operand) append(builder.whole(sum.constant).place);
  return {&builder, chain};
}

Range range_from_operands(const Builder& builder, const Instruction& each) {
  if (each.type != Number::i64) return {};
  const auto of = [&](int place) {
    return place == no_operand ? Range() : builder.code()[place].range;
  };
  const Range x = of(each.a);
  const Range y = of(each.b);
  constexpr Range bit{0, 1};
  switch (each.code) {
    case Code::constant:
      return {static_cast<Index>(each.bits), static_cast<Index>(each.bits)};
    case Code::check:
      return {0, std::max<Index>(y.most, 1) - 1};
    case Code::quotient:
      return x.lies_in(any_place) ? Range{x.least / y.most, x.most / y.most} : Range();
    case Code::modulo:
      return x.lies_in(any_place) ? Range{0, y.most - 1} : Range();
    case Code::select:
      return {std::min(y.least, of(each.c).least), std::max(y.most, of(each.c).most)};
    case Code::convert: {
      const Code from = builder.code()[each.a].code;
      return from == Code::less || from == Code::equal ? bit : Range();
    }
    case Code::max:
      return {std::max(x.least, y.least), std::max(x.most, y.most)};
    case Code::min:
      return {std::min(x.least, y.least), std::min(x.most, y.most)};
    case Code::less:
    case Code::equal:
      return bit;
    case Code::add:
      return range_of_sum(x, y);
    case Code::multiply:
      return range_of_product(x, y);
    case Code::bit_and:
      return y.least >= 0 ? Range{0, y.most} : Range();
    case Code::bit_or:
    case Code::bit_xor:
      return x.lies_in(bit) && y.lies_in(bit) ? bit : Range();
    default:
      return {};
  }
}

Expr quotient(Expr place, Index divisor) {
  return divided(Code::quotient, place, divisor);
}

Expr modulo(Expr place, Index divisor) {
  return divided(Code::modulo, place, divisor);
}

}  // namespace vicinal::ir
