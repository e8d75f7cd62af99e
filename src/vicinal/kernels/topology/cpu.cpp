#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "vicinal/core/parallel.hpp"
#include "vicinal/kernels/topology/kernels.hpp"

namespace vicinal {
namespace {

constexpr Index row_block = 1 << 13;

void group_by_row(const SideSort& side, bool is_done) {
  const ListedEntries& entries = side.entries;
  std::vector<Index> next(entries.rows + 3);
  for (Index e = 0; e < entries.count(); ++e) ++next[entries.row(e) + 1];
  *side.counts = {.strays = next.back()};
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::copy_n(next.begin(), entries.rows + 1, side.offsets);
  side.counts->kept = next[entries.rows];
  for (Index e = 0; e < entries.count(); ++e) {
    const Index place = is_done ? e : next[entries.row(e)]++;
    side.indices[place] = static_cast<NodeId>(entries.column(e));
    side.numbers[place] = entries.number(e);
  }
}

void order_columns(const SideSort& side) {
  parallel_blocks(side.entries.rows, row_block, [&](Index begin, Index end) {
    std::vector<std::pair<NodeId, Index>> pairs;
    for (Index row = begin; row < end; ++row) {
      const Index first = side.offsets[row];
      const Index last = side.offsets[row + 1];
      if (std::is_sorted(side.indices + first, side.indices + last)) continue;
      pairs.clear();
      for (Index e = first; e < last; ++e) pairs.emplace_back(side.indices[e], side.numbers[e]);
      std::ranges::sort(pairs);
      for (Index e = first; const auto& [column, number] : pairs) {
        side.indices[e] = column;
        side.numbers[e++] = number;
      }
    }
  });
}

}  // namespace

Index workspace_bytes([[maybe_unused]] const Context& context, [[maybe_unused]] const Sort& sort) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::workspace_bytes(sort);
  }
  return 0;
}

void run([[maybe_unused]] Context& context, const Sort& sort,
         [[maybe_unused]] const Storage& workspace) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, sort, workspace);
  }
  for (const SideSort& side : std::span(sort.sides).first(sort.side_count)) {
    group_by_row(side, sort.is_done());
    if (sort.orders_columns) order_columns(side);
    Index splits = 0;
    for (NodeId row = 0; row <= side.entries.rows; ++row) {
      if (row > 0) splits += side.splits_of(side.offsets[row] - side.offsets[row - 1]);
      side.cut_row(row, splits);
    }
  }
}

void run(Context& context, const Reorder& op) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  parallel_for(op.count, 1 << 16, [&](Index i) { op.move(i); });
}

void run(Context& context, const EachEntry& op) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  parallel_for(op.rows, row_block, [&](Index row) {
    for (Index e = op.matrix.offsets[row]; e < op.matrix.offsets[row + 1]; ++e) op.write(e, row);
  });
}

}  // namespace vicinal
