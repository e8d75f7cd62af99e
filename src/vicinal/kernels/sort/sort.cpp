#include "vicinal/kernels/sort/sort.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "vicinal/core/parallel.hpp"
#include "vicinal/core/radix_sort.hpp"
#include "vicinal/kernels/operands.hpp"

namespace vicinal {

Index sort_workspace_bytes(const Context& context, Index count) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::sort_workspace_bytes(count);
  }
  return 2 * count * Index{sizeof(Index)};
}

void run(Context& context, const KeySort& op, const Storage& workspace) {
  require_workspace("sort", context, workspace, sort_workspace_bytes(context, op.count));
  if (op.count == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op, workspace);
  }
  const std::span pairs(reinterpret_cast<std::array<Index, 2>*>(workspace.data.get()), op.count);
  for (Index i = 0; i < op.count; ++i) pairs[i] = {op.keys[i], i};
  std::ranges::sort(pairs);
  for (Index i = 0; i < op.count; ++i) op.order[i] = pairs[i][1];
}

Index word_sort_workspace_bytes([[maybe_unused]] const Context& context,
                                [[maybe_unused]] Index count) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::word_sort_workspace_bytes(count);
  }
  return 0;
}

void run([[maybe_unused]] Context& context, const WordSort& op,
         [[maybe_unused]] const Storage& workspace) {
  if (op.runs * op.run_length == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op, workspace);
  }
  parallel_for(op.runs, 1, [&](Index number) {
    std::uint64_t* first = op.words + number * op.run_length;
    std::vector words(first, first + op.run_length);
    radix_sort(words, std::identity());
    std::ranges::copy(words, first);
  });
}

Index prefix_sum_workspace_bytes([[maybe_unused]] const Context& context,
                                 [[maybe_unused]] Index count) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::prefix_sum_workspace_bytes(count);
  }
  return 0;
}

void run([[maybe_unused]] Context& context, const PrefixSum& op,
         [[maybe_unused]] const Storage& workspace) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op, workspace);
  }
  std::partial_sum(op.values, op.values + op.count, op.values);
}

}  // namespace vicinal
