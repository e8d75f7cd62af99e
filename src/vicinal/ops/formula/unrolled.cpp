// A GPU reaches its memory's speed only with wide loads. So a formula is written again for several
// neighbours at once: what they share is then computed once, and loads of a run become one.
#include <algorithm>

#include "vicinal/ops/formula/expr.hpp"

namespace vicinal::formula {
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
  Unroller(const Formula& formula, Launch launch)
      : formula_(formula),
        width_(launch.width),
        unrolled_(launch.lanes == 1 ? Code::item : Code::step),
        copies_{Copies(width_)} {
    for (const Instruction& each : formula.code) copies_.push_back(copy(each));
  }

  Formula result() const {
    Copies results = of(formula_.results.front());
    if (unrolled_ == Code::step && !formula_.loop.is_written) results.resize(1);
    Formula made = builder_.finish(results);
    made.inputs = formula_.inputs;
    made.output = formula_.output;
    made.loop = formula_.loop;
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
    const bool packs = each.code == Code::load && is_aligned_run(a, formula_.inputs[each.bits]);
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

  const Formula& formula_;
  int width_;
  Code unrolled_;
  Builder builder_;
  std::vector<Copies> copies_;
};

}  // namespace

Launch launch_for(const Formula& formula) {
  constexpr int warp = 32;
  constexpr Index enough_threads = 1 << 14;
  constexpr Index most_instructions = 1024;
  const Loop& loop = formula.loop;
  const Index items = formula.items();
  const bool shares =
      loop.is_written || (loop.steps >= warp && (loop.is_adjacent || items < enough_threads));
  if (formula.has_own_counts()) return {shares ? warp : 1};
  // 16 bytes of the narrowest array that it reads or writes, where that leaves work for all.
  Index bytes = size_of(formula.output.dtype);
  for (const Operand& input : formula.inputs) bytes = std::min(bytes, size_of(input.dtype));
  const Index count = shares ? loop.steps : items;
  int width = static_cast<int>(16 / std::max<Index>(bytes, 2));
  while (width > 1 && (count % width != 0 || count / width < (shares ? warp : enough_threads) ||
                       std::ssize(formula.code) * width > most_instructions)) {
    width /= 2;
  }
  return {shares ? warp : 1, width};
}

Formula unrolled(const Formula& formula, Launch launch) {
  return launch.width == 1 ? formula : Unroller(formula, launch).result();
}

}  // namespace vicinal::formula
