#include "vicinal/kernels/sort/sort.hpp"

#include <algorithm>
#include <array>
#include <span>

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

}  // namespace vicinal
