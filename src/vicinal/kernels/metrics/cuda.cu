#include <algorithm>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/metrics/marks.hpp"

namespace vicinal::cuda {
namespace {

constexpr int marking_threads = 128;

// A thread to each run of items.
template <class Op>
__global__ void mark(const Op op, Index run) {
  const Index first = (Index{blockIdx.x} * marking_threads + threadIdx.x) * run;
  if (first >= op.count) return;
  op.apply(first, std::min(first + run, op.count), [](Index& sum, Index term) {
    using Word = unsigned long long;
    if (term != 0) atomicAdd(reinterpret_cast<Word*>(&sum), static_cast<Word>(term));
  });
}

}  // namespace

void run(Context& context, const MarkOp& op) {
  std::visit(
      [&](const auto& each) {
        // All threads add their areas to the same few sums.
        const Index run = std::holds_alternative<SumAreas>(op) ? ceil_div(each.count, 1 << 16) : 1;
        mark<<<blocks_for(each.count, run * marking_threads), marking_threads, 0,
               stream(context)>>>(each, run);
      },
      op);
  check_launch("marking logits");
}

}  // namespace vicinal::cuda
