// A CPU's vectors hold half as many int64 as floats, and without AVX-512 they cannot convert
// between the two. So these rewrites keep values out of int64 wherever a float is exact.
#include <algorithm>
#include <bit>
#include <cmath>

#include "vicinal/kernels/loop_nest/loop_nest.hpp"

namespace vicinal::ir {
namespace {

bool is_narrow_integer(DType dtype) {
  return !is_real(dtype) && size_of(dtype) <= 2;
}

bool stores_whole_floats(const LoopNest& nest) {
  return is_narrow_integer(nest.output.dtype) && nest.output.dtype != DType::boolean;
}

/// A choice between floats takes a comparison of floats as it is, and not as wider integers.
void skip_conversions(LoopNest& nest) {
  for (Instruction& each : nest.code) {
    if (each.code != Code::select || nest.code[each.a].code != Code::convert) continue;
    const int source = nest.code[each.a].a;
    const Instruction& test = nest.code[source];
    if ((test.code == Code::less || test.code == Code::equal) && test.type == each.type) {
      each.a = source;
    }
  }
}

/// Floats that were clamped to fit a narrow integer, as quantising does, go to it with no int64
/// between. The instructions that wrapped them round become dead.
void skip_wide_integers(LoopNest& nest) {
  const DType dtype = nest.output.dtype;
  if (!stores_whole_floats(nest)) return;
  const auto peeled = [&](int place, Code code, auto is_wanted) {
    if (place == no_operand || nest.code[place].code != code) return no_operand;
    const Instruction& other = nest.code[nest.code[place].b];
    return other.code == Code::constant && is_wanted(other.bits) ? nest.code[place].a : no_operand;
  };
  const auto is = [](Index value) {
    return [value](std::uint64_t bits) { return static_cast<Index>(bits) == value; };
  };
  const auto is_small = [](std::uint64_t bits) {
    return std::abs(std::bit_cast<double>(bits)) < 0x1p30;
  };
  const auto [least, most] = range_of(dtype);
  int place = nest.results.front();
  if (least != 0) place = peeled(place, Code::add, is(least));
  place = peeled(place, Code::bit_and, is(most - least));
  if (least != 0) place = peeled(place, Code::add, is(-least));
  if (place == no_operand || nest.code[place].code != Code::convert) return;
  const int floats = nest.code[place].a;
  if (nest.code[floats].type == Number::f32 &&
      peeled(peeled(floats, Code::max, is_small), Code::min, is_small) != no_operand) {
    nest.results.front() = floats;
  }
}

/// Writes arithmetic on narrow integers once more in floats, for what converts or stores it. The
/// first form is dead unless something else reads it.
class FloatCopies {
 public:
  explicit FloatCopies(const LoopNest& nest) : nest_(&nest) {
    for (const Instruction& given : nest.code) {
      Instruction each = given;
      for (int* operand : {&each.a, &each.b, &each.c}) *operand = moved_[*operand + 1];
      const bool is_spared =
          each.code == Code::convert && each.type == Number::f32 && copy_of(given.a) != no_operand;
      moved_.push_back(is_spared ? copy_of(given.a) : add(each));
      copies_.push_back(copy(given, each.a));
    }
  }

  Body body() && {
    const int result = nest_->results.front();
    const bool takes_copy = stores_whole_floats(*nest_) && copy_of(result) != no_operand;
    return {std::move(code_), {takes_copy ? copy_of(result) : moved_[result + 1]}};
  }

 private:
  int copy_of(int place) const { return copies_[place + 1]; }

  int add(const Instruction& each) {
    code_.push_back(each);
    return static_cast<int>(code_.size()) - 1;
  }

  int add_floats(Code code, int a, int b) {
    return a == no_operand || b == no_operand ? no_operand : add({code, Number::f32, a, b});
  }

  int constant(Index value) {
    return add({.code = Code::constant,
                .type = Number::f32,
                .bits = std::bit_cast<std::uint64_t>(static_cast<double>(value))});
  }

  /// `first` is where its first operand is now.
  int copy(const Instruction& each, int first) {
    if (each.type != Number::i64 || !each.range.lies_in(ir::exact_in_float)) return no_operand;
    switch (each.code) {
      case Code::constant:
        return constant(static_cast<Index>(each.bits));
      case Code::load:
        if (!is_narrow_integer(nest_->inputs[each.bits].dtype)) return no_operand;
        return add({.code = Code::load, .type = Number::f32, .a = first, .bits = each.bits});
      case Code::select:
        if (copy_of(each.b) == no_operand || copy_of(each.c) == no_operand) return no_operand;
        return add({Code::select, Number::f32, first, copy_of(each.b), copy_of(each.c)});
      case Code::add:
      case Code::max:
      case Code::min:
        return add_floats(each.code, copy_of(each.a), copy_of(each.b));
      case Code::multiply: {
        // Adding 0 takes the sign off a zero.
        const int product = add_floats(each.code, copy_of(each.a), copy_of(each.b));
        return product == no_operand ? no_operand : add_floats(Code::add, product, constant(0));
      }
      default:
        return no_operand;
    }
  }

  const LoopNest* nest_;
  std::vector<Instruction> code_;
  // By one more than a given place, so that no_operand has a slot too.
  std::vector<int> moved_{no_operand};
  std::vector<int> copies_{no_operand};
};

}  // namespace

LoopNest narrowed(LoopNest nest) {
  skip_conversions(nest);
  skip_wide_integers(nest);
  if (std::ranges::any_of(nest.inputs, is_narrow_integer, &Operand::dtype)) {
    static_cast<Body&>(nest) = FloatCopies(nest).body();
  }
  return nest;
}

}  // namespace vicinal::ir
