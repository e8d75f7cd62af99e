#include "vicinal/kernels/region/script.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

namespace vicinal::region {
namespace {

using ir::Code;
using ir::Extent;
using ir::no_operand;

/// So that the registers in use stay in L1.
constexpr Index register_floats = 1024;

/// An op whose operands are still the numbers of other ops.
struct Listed {
  Script::Op op;
  std::array<int, 3> reads;
  bool is_fixed;
};

class Lister {
 public:
  explicit Lister(const ir::Region& region) : region_(region) {
    for (std::size_t place = 0; place < region.code.size(); ++place) {
      places_.push_back(add(region.code[place], region.extents[place]));
    }
  }

  /// The op that gives an instruction's value, wide or not.
  int read(int place, bool is_wide) {
    if (place == no_operand) return no_operand;
    const int own = places_[place];
    if (!is_wide || ops[own].op.is_wide) return own;
    const auto [known, is_new] = spread_.try_emplace(own, static_cast<int>(ops.size()));
    if (is_new) {
      ops.push_back({{Code::convert, true, 0}, {own, no_operand, no_operand}, ops[own].is_fixed});
    }
    return known->second;
  }

  std::vector<Listed> ops;

 private:
  int add(const ir::Instruction& each, Extent extent) {
    const bool is_wide = extent == Extent::column;
    const bool reads_wide = is_wide || each.code == Code::sum_channels;
    Listed listed{{.code = each.code,
                   .is_wide = is_wide,
                   .number = static_cast<int>(each.bits),
                   .extent = extent},
                  {read(each.a, reads_wide), read(each.b, reads_wide), read(each.c, reads_wide)},
                  each.code != Code::mask && each.code != Code::project};
    if (each.code == Code::constant) {
      listed.op.constant = static_cast<float>(std::bit_cast<double>(each.bits));
    }
    if (each.code == Code::operand) {
      listed.is_fixed = region_.operands[each.bits].at == ir::At::once;
    }
    for (const int op : listed.reads) listed.is_fixed &= op == no_operand || ops[op].is_fixed;
    ops.push_back(listed);
    return static_cast<int>(ops.size()) - 1;
  }

  const ir::Region& region_;
  std::vector<int> places_;
  std::map<int, int> spread_;
};

/// The op that reads each one last. The sinks come after all.
std::vector<std::size_t> last_uses(const std::vector<Listed>& ops,
                                   const std::vector<std::array<int, 2>>& sunk) {
  std::vector<std::size_t> last(ops.size());
  for (std::size_t i = 0; i < ops.size(); ++i) {
    for (const int op : ops[i].reads) {
      if (op != no_operand) last[op] = i;
    }
  }
  for (const auto& [value, logit] : sunk) last[value] = last[logit] = ops.size();
  return last;
}

}  // namespace

Script::Script(ir::Region its_region)
    : region(std::move(its_region)),
      tile(std::clamp<Index>(register_floats / region.width(), 1, 256)) {
  Lister lister(region);
  std::vector<std::array<int, 2>> sunk;
  for (const ir::Region::Sink& sink : region.sinks) {
    const int logit = sink.kind == SinkKind::softmax ? sink.other : sink.value;
    sunk.push_back({lister.read(sink.value, sink.extent == Extent::column),
                    lister.read(logit, sink.logit_extent == Extent::column)});
  }
  std::vector<Listed>& ops = lister.ops;
  std::vector<std::size_t> last_use = last_uses(ops, sunk);

  // Each has room for a whole vector past its end.
  const auto take = [&](Index count) {
    return std::exchange(floats, floats + round_up(count, 16) + 16);
  };
  std::array<std::vector<Index>, 2> free;
  for (std::size_t i = 0; Listed& listed : ops) {
    Op& op = listed.op;
    std::vector<Index>& spare = free.at(static_cast<std::size_t>(op.is_wide));
    if (listed.is_fixed || spare.empty()) {
      op.result = take(tile * (op.is_wide ? region.width() : region.heads));
    } else {
      op.result = spare.back();
      spare.pop_back();
    }
    const auto offset = [&](int which) {
      const int read = listed.reads.at(which);
      if (read == no_operand) return op.a;
      if (last_use[read] == i && !ops[read].is_fixed) {
        last_use[read] = 0;  // or an op that reads it twice would free it twice
        free.at(static_cast<std::size_t>(ops[read].op.is_wide)).push_back(ops[read].op.result);
      }
      return ops[read].op.result;
    };
    op.a = offset(0);
    op.b = offset(1);
    op.c = offset(2);
    (listed.is_fixed ? once : each_tile).push_back(op);
    ++i;
  }
  for (const auto& [value, logit] : sunk) {
    sinks.push_back(
        {ops[value].op.result, ops[logit].op.result, take(3 * round_up(region.width(), 8))});
  }
  scratch = take(tile * region.width());
}

}  // namespace vicinal::region
