#include "vicinal/runtime/arrangement.hpp"

#include <algorithm>
#include <numeric>

#include "vicinal/compile/recompute.hpp"

namespace vicinal {
namespace {

/// Each try has a budget of nine tenths of the last, since an arena has gaps.
constexpr int most_tries = 16;

bool lies_outside(ir::Value value, const Bindings& bindings) {
  return bindings.tensor(value) && !bindings.has(value);
}

std::vector<Index> each_once(std::size_t steps) {
  std::vector<Index> order(steps);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

ir::Placement placed(const std::vector<Index>& order, const std::vector<const ir::Step*>& steps,
                     const std::vector<Op>& ops, const std::vector<ir::Value>& results,
                     const Bindings& bindings, Index lingering = 0) {
  std::vector<const ir::Step*> ordered(order.size());
  std::vector<Index> workspaces(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    ordered[i] = steps[order[i]];
    workspaces[i] = ops[order[i]].workspace_bytes;
  }
  return {ordered,
          workspaces,
          results,
          bindings.counts(),
          [&](ir::Value value) { return lies_outside(value, bindings); },
          lingering};
}

/// The largest of any rank, so that all ranks choose alike.
std::vector<ir::StepSize> sizes_of(const std::vector<const ir::Step*>& steps,
                                   const std::vector<Op>& ops, const Bindings& bindings) {
  std::vector<Index> own;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    // In the time that a byte takes, a device does about 16 flops, or reads 4 from its cache.
    const Cost& cost = ops[i].cost;
    own.push_back(cost.bytes + cost.flops / 16 + cost.reread_bytes / 4 + cost.host_bytes * 64);
    own.push_back(ops[i].workspace_bytes);
    for (const ir::Value output : steps[i]->outputs) {
      own.push_back(lies_outside(output, bindings) ? 0
                                                   : bindings.counts().layout_of(output).bytes());
    }
  }
  for (std::size_t i = 0; const Index size : bindings.communicator()->all_gather(own)) {
    Index& largest = own[i++ % own.size()];
    largest = std::max(largest, size);
  }
  std::vector<ir::StepSize> sizes;
  sizes.reserve(steps.size());
  for (auto next = own.begin(); const ir::Step* step : steps) {
    const auto end = next + 2 + std::ssize(step->outputs);
    sizes.push_back({next[0], next[1], {next + 2, end}});
    next = end;
  }
  return sizes;
}

}  // namespace

Arrangement::Arrangement(const std::vector<const ir::Step*>& steps, const std::vector<Op>& ops,
                         const std::vector<ir::Value>& results, const Bindings& bindings,
                         std::optional<Index> room, Slack slack)
    : order(each_once(steps.size())), placement(placed(order, steps, ops, results, bindings)) {
  const auto loosen = [&] {
    for (const Index lingering : {32, 8}) {
      ir::Placement loose = placed(order, steps, ops, results, bindings, lingering);
      if (slack.cost_of(loose) - slack.cost_of(placement) > slack.bytes ||
          2 * loose.bytes() > room) {
        continue;
      }
      placement = std::move(loose);
      return;
    }
  };
  Communicator& ranks = *bindings.communicator();
  if (!room || ranks.max(placement.bytes() - *room) <= 0) {
    if (slack.bytes > 0) loosen();
    return;
  }
  const std::vector<ir::StepSize> sizes = sizes_of(steps, ops, bindings);
  // A run that is this tight leaves a tenth, if it can, for what is allocated after its arena.
  Index budget = -ranks.max(-*room);
  Index least_excess = 1;
  for (int tries = 0; tries < most_tries && least_excess > -budget / 10; ++tries) {
    budget = budget / 10 * 9;
    std::vector<Index> longer = ir::order_within(budget, steps, sizes, results);
    ir::Placement smaller = placed(longer, steps, ops, results, bindings);
    const Index excess = ranks.max(smaller.bytes() - *room);
    if (excess >= least_excess) continue;
    least_excess = excess;
    order = std::move(longer);
    placement = std::move(smaller);
  }
}

}  // namespace vicinal
