#include "vicinal/graph/edge_list.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/edge_sort.hpp"

namespace vicinal {
namespace {

void sort_on_host(const ListedEntries& entries, const SortedEntries& sorted) {
  std::vector<Index> next(entries.rows + 2);
  bool any_stray = false;
  for (Index e = 0; e < entries.count(); ++e) {
    ++next[entries.row(e) + 1];
    any_stray |= entries.is_stray(e);
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::copy_n(next.begin(), entries.rows + 1, sorted.offsets);
  sorted.offsets[entries.rows + 1] = any_stray ? 1 : 0;
  for (Index e = 0; e < entries.count(); ++e) {
    const Index place = next[entries.row(e)]++;
    sorted.indices[place] = static_cast<NodeId>(entries.column(e));
    sorted.numbers[place] = entries.number(e);
  }
  parallel_blocks(entries.rows, 1 << 13, [&](Index begin, Index end) {
    std::vector<std::pair<NodeId, Index>> pairs;
    for (Index row = begin; row < end; ++row) {
      const Index first = sorted.offsets[row];
      const Index last = sorted.offsets[row + 1];
      if (std::is_sorted(sorted.indices + first, sorted.indices + last)) continue;
      pairs.clear();
      for (Index e = first; e < last; ++e) pairs.emplace_back(sorted.indices[e], sorted.numbers[e]);
      std::ranges::sort(pairs);
      for (Index e = first; const auto& [column, number] : pairs) {
        sorted.indices[e] = column;
        sorted.numbers[e++] = number;
      }
    }
  });
}

void sort_on_device(Context& context, const ListedEntries& entries, const SortedEntries& sorted) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::sort(context, entries, sorted);
  }
  sort_on_host(entries, sorted);
}

/// Nothing if an entry is stray.
std::optional<SortedEdges> sort(Context& context, const ListedEntries& entries) {
  const auto vector = [&](DType dtype, Index size) {
    return context.empty(Layout::contiguous(dtype, {size}));
  };
  const Tensor offsets = vector(DType::int64, entries.rows + 2);
  const Tensor indices = vector(DType::int32, entries.count());
  const Tensor numbers = vector(DType::int64, entries.count());
  sort_on_device(context, entries,
                 {offsets.data<Index>(), indices.data<NodeId>(), numbers.data<Index>()});
  const Tensor on_host = context.on_gpu() ? context.download(offsets) : offsets;
  if (on_host.data<Index>()[entries.rows + 1] != 0) return std::nullopt;
  const Index kept = on_host.data<Index>()[entries.rows];
  return SortedEdges{.matrix = {entries.rows, entries.columns,
                                on_host.slice(0, 0, entries.rows + 1), indices.slice(0, 0, kept)},
                     .offsets = offsets.slice(0, 0, entries.rows + 1),
                     .numbers = numbers.slice(0, 0, kept),
                     .count = entries.count()};
}

Tensor rows_on_device(Context& context, const SortedEdges& edges) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::entry_rows(context, edges);
  }
  return entry_rows(edges.matrix);
}

void validate(const Context& context, const EdgeList& edges) {
  for (const Tensor* ids : {&edges.sources, &edges.targets}) {
    if ((ids->dtype() != DType::int32 && ids->dtype() != DType::int64) || ids->rank() != 1 ||
        ids->layout().dtype != edges.sources.dtype() || ids->shape() != edges.sources.shape() ||
        !ids->is_contiguous() || ids->device() != context.device()) {
      throw InputError(fmt::format(
          "sources and targets must be two like, contiguous vectors of int32 or int64 on {}",
          context.device().name()));
    }
  }
  for (const Index count : {edges.source_count, edges.target_count}) {
    if (count >= 0 && count <= std::numeric_limits<NodeId>::max()) continue;
    throw InputError(fmt::format("a graph cannot have {} nodes; the limit is {}", count,
                                 std::numeric_limits<NodeId>::max()));
  }
}

void refuse_strays(Context& context, const Tensor& ids, Index count, const char* end) {
  const Tensor on_host = context.download(ids);
  const Integers nodes = Integers::of(on_host);
  for (Index e = 0; e < ids.size(); ++e) {
    if (nodes[e] >= 0 && nodes[e] < count) continue;
    throw RangeError(fmt::format("the {0} of edge {1} is {2}, but there are {3} {0} nodes, from 0",
                                 end, e, nodes[e], count));
  }
}

}  // namespace

SortedEdges sort_by_target(Context& context, const EdgeList& edges) {
  validate(context, edges);
  if (auto sorted = sort(context, {Integers::of(edges.targets), Integers::of(edges.sources),
                                   nullptr, edges.sources.size(), edges.target_count,
                                   edges.source_count, edges.renews_loops})) {
    return *std::move(sorted);
  }
  refuse_strays(context, edges.sources, edges.source_count, "source");
  refuse_strays(context, edges.targets, edges.target_count, "target");
  throw InputError("the edges changed while they were read; leave them alone until then");
}

SortedEdges transpose(Context& context, const SortedEdges& edges) {
  const Csr& matrix = edges.matrix;
  const Tensor rows = rows_on_device(context, edges);
  auto sorted =
      sort(context, {Integers::of(matrix.indices), Integers::of(rows), edges.numbers.data<Index>(),
                     matrix.entries(), matrix.columns, matrix.rows, false});
  if (!sorted) throw RangeError("a sparse matrix has an entry outside its columns");
  sorted->count = edges.count;
  return *std::move(sorted);
}

std::uint64_t fingerprint(Context& context, const Tensor& tensor) {
  if (size_of(tensor.dtype()) < 4 || !tensor.is_contiguous() ||
      tensor.device() != context.device()) {
    throw InputError("a fingerprint is taken of contiguous four- or eight-byte elements, in place");
  }
  const Integers values = Integers::of(tensor);
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::fingerprint(context, values, tensor.size());
  }
  std::atomic<std::uint64_t> total = 0;
  parallel_blocks(tensor.size(), 1 << 17, [&](Index begin, Index end) {
    std::uint64_t sum = 0;
    for (Index i = begin; i < end; ++i) sum += values.hash(i);
    total += sum;
  });
  return total;
}

}  // namespace vicinal
