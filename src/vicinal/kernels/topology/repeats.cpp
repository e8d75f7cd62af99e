#include "vicinal/kernels/topology/repeats.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <vector>

#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

/// Calls `found(entry, repeat)` for each entry that is a repeat, from several threads.
template <class Found>
void each_repeat(const Csr& matrix, const Found& found) {
  const CsrView view = view_of(matrix);
  const auto column = [&](Index entry) { return view.indices[entry]; };
  parallel_blocks(matrix.rows, 1024, [&](Index begin, Index end) {
    std::vector<Index> entries;
    for (Index row = begin; row < end; ++row) {
      const std::span columns(view.indices + view.offsets[row], view.length(row));
      if (std::ranges::adjacent_find(columns, std::greater_equal()) == columns.end()) continue;
      entries.resize(columns.size());
      std::iota(entries.begin(), entries.end(), view.offsets[row]);
      std::ranges::sort(entries, {}, [&](Index entry) { return std::pair(column(entry), entry); });
      std::int32_t repeat = 0;
      for (std::size_t i = 1; i < entries.size(); ++i) {
        repeat = column(entries[i]) == column(entries[i - 1]) ? repeat + 1 : 0;
        if (repeat > 0) found(entries[i], repeat);
      }
    }
  });
}

}  // namespace

Tensor number_repeats(const Csr& matrix) {
  std::atomic<bool> has_any = false;
  each_repeat(matrix, [&](Index, std::int32_t) {
    if (!has_any) has_any = true;
  });
  if (!has_any) return {};
  Tensor numbers = Tensor::host(DType::int32, {matrix.entries()});
  const auto repeats = numbers.span<std::int32_t>();
  std::ranges::fill(repeats, 0);
  each_repeat(matrix, [&](Index entry, std::int32_t repeat) { repeats[entry] = repeat; });
  return numbers;
}

}  // namespace vicinal
