#include "vicinal/kernels/metrics/marks.hpp"

#include <atomic>

#include "vicinal/core/parallel.hpp"

namespace vicinal {

void run([[maybe_unused]] Context& context, const MarkOp& op) {
  const Index count = std::visit([](const auto& each) { return each.count; }, op);
  if (count == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  const auto add = [](Index& sum, Index term) {
    if (term != 0) std::atomic_ref(sum).fetch_add(term, std::memory_order_relaxed);
  };
  parallel_blocks(count, 2048, [&](Index first, Index end) {
    std::visit([&](const auto& each) { each.apply(first, end, add); }, op);
  });
}

}  // namespace vicinal
