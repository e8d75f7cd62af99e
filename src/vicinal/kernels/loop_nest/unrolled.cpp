// A GPU reaches its memory's speed only with wide loads. So a formula is written again for several
// neighbours at once: what they share is then computed once, and loads of a run become one.
#include <algorithm>

#include "vicinal/ir/expr.hpp"

namespace vicinal::ir {
namespace {

/// One instruction's value for each neighbour.
using Copies = std::vector<Expr>;

bool is_aligned_run(const Copies& places, const Operand& input) {
  const Index count = std::ssize(places);
  for (Index i = 1; i < count; ++i) {
    if ((places[i] - places[0]).known() != i) return false;
  }
  return input.size % count == 0 && modulo(places[0], count).known() == 0;
}

class Unroller {
 public:
  Unroller(const LoopNest& nest, Launch launch)
      : nest_(nest),
        width_(launch.width),
        unrolled_(launch.lanes == 1 ? Code::item : Code::step),
        copies_{Copies(width_)} {
    for (const Instruction& each : nest.code) copies_.push_back(copy(each));
  }

  LoopNest result() const {
    Copies results = of(nest_.results.front());
    if (unrolled_ == Code::step && !nest_.loop.is_written) results.resize(1);
    LoopNest made{builder_.finish(results)};
    made.inputs = nest_.inputs;
    made.output = nest_.output;
    made.loop = nest_.loop;
    if (unrolled_ == Code::step) made.loop.steps /= width_;
    return made;
  }

 private:
  const Copies& of(int place) const { return copies_[place + 1]; }

  Copies copy(const Instruction& each) {
    const Copies& a = of(each.a);
    if (each.code == Code::total && unrolled_ == Code::step) {
      const auto join = static_cast<Join>(each.bits);
      Expr term = a[0];
      for (int i = 1; i < width_; ++i) term = apply(code_of(join), term, a[i]);
      Copies same(width_, total(join, term));
      return same;
    }
    const bool packs = each.code == Code::load && is_aligned_run(a, nest_.inputs[each.bits]);
    Copies made;
    for (int i = 0; i < width_; ++i) {
      if (each.code == unrolled_) {
        made.push_back(builder_.counter(each.code, (each.range.most + 1) / width_) * width_ + i);
      } else if (packs) {
        const Expr pack = builder_.add({Code::pack, each.type, a[0].place,
                                        builder_.whole(width_).place, no_operand, each.bits});
        made.push_back(builder_.add({Code::part, each.type, pack.place, no_operand, no_operand,
                                     static_cast<std::uint64_t>(i), each.range}));
      } else {
        made.push_back(builder_.remake(each, a[i], of(each.b)[i], of(each.c)[i]));
      }
    }
    return made;
  }

  const LoopNest& nest_;
  int width_;
  Code unrolled_;
  Builder builder_;
  std::vector<Copies> copies_;
};

}  // namespace

Launch launch_for(const LoopNest& nest) {
  constexpr int warp = 32;
  constexpr Index enough_threads = 1 << 14;
  constexpr Index most_instructions = 1024;
  const Loop& loop = nest.loop;
  const Index items = nest.items();
  const bool fractions =
      loop.is_written || (loop.steps >= warp && (loop.is_adjacent || items < enough_threads));
  if (nest.has_own_counts()) return {fractions ? warp : 1};
  // 16 bytes of the narrowest array that it reads or writes, where that leaves work for all.
  Index bytes = size_of(nest.output.dtype);
  for (const Operand& input : nest.inputs) bytes = std::min(bytes, size_of(input.dtype));
  const Index count = fractions ? loop.steps : items;
  int width = static_cast<int>(16 / std::max<Index>(bytes, 2));
  while (width > 1 && (count % width != 0 || count / width < (fractions ? warp : enough_threads) ||
                       std::ssize(nest.code) * width > most_instructions)) {
    width /= 2;
  }
  return {fractions ? warp : 1, width};
}

LoopNest unrolled(const LoopNest& nest, Launch launch) {
  return launch.width == 1 ? nest : Unroller(nest, launch).result();
}

}  // namespace vicinal::ir
