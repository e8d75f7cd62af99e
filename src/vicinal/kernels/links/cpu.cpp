#include <algorithm>
#include <ranges>

#include "vicinal/core/simd.hpp"
#include "vicinal/kernels/links/links.hpp"

namespace vicinal {
namespace cpu {
namespace {

struct OneThread {
  static constexpr int size = 1;
  static int lane() { return 0; }
  static float sum(float value) { return value; }
};

template <class Op>
void run_items(Context& context, const Op& op) {
  vectorized_blocks(context.simd(), op.count, 128, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) op.apply(i, OneThread());
  });
}

void run_items(Context& /*context*/, const TakeTop& op) {
  parallel_for(op.count, 4, [&](Index i) {
    const float* row = op.scores.row(i);
    const auto is_better = [&](NodeId a, NodeId b) {
      return row[a] != row[b] ? row[a] > row[b] : a < b;
    };
    const std::span best(op.columns + i * op.top, op.top);
    const auto all = std::views::iota(NodeId{0}, static_cast<NodeId>(op.scores.columns));
    const Index found = std::ranges::partial_sort_copy(all, best, is_better).out - best.begin();
    for (Index k = 0; k < op.top; ++k) {
      op.values[i * op.top + k] = k < found ? row[best[k]] : -INFINITY;
    }
  });
}

}  // namespace

void run(Context& context, const LinkOp& op) {
  std::visit([&](const auto& each) { run_items(context, each); }, op);
}

}  // namespace cpu

void run(Context& context, const LinkOp& op) {
  if (std::visit([](const auto& each) { return each.count == 0; }, op)) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  cpu::run(context, op);
}

}  // namespace vicinal
