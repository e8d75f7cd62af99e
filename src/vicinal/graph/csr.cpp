#include "vicinal/graph/csr.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/build_csr.hpp"

namespace vicinal {
namespace {

constexpr Index row_block = 1024;

void require_sizes(Index rows, Index columns) {
  constexpr Index largest = std::numeric_limits<NodeId>::max();
  if (rows < 0 || columns < 0 || rows > largest || columns > largest) {
    throw InputError(fmt::format("a sparse matrix of {} by {} is out of range; the limit is {}",
                                 rows, columns, largest));
  }
}

/// A matrix without entries, whose `offsets[row + 1]` are there to count them.
Csr empty_csr(Index rows, Index columns) {
  require_sizes(rows, columns);
  Csr matrix{.rows = rows, .columns = columns, .offsets = Tensor::host(DType::int64, {rows + 1})};
  std::ranges::fill(matrix.offsets.span<Index>(), 0);
  return matrix;
}

/// Turns the counts in `offsets` into offsets, and allocates that many entries.
void allocate_entries(Csr& matrix, bool with_values) {
  const auto offsets = matrix.offsets.span<Index>();
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  matrix.indices = Tensor::host(DType::int32, {offsets.back()});
  if (with_values) matrix.values = Tensor::host(DType::float32, {offsets.back()});
}

/// Groups by row the entries that `scan(emit)` passes to `emit(row, column, value)`.
/// Every thread scans them all and keeps those of its own rows: reading in sequence is cheap next
/// to the scattered writes, and this needs no atomics, no spare copy, and keeps their order.
template <class Scan>
Csr group_by_row(Index rows, Index columns, bool with_values, const Scan& scan) {
  Csr matrix = empty_csr(rows, columns);
  Index* offsets = matrix.offsets.data<Index>();
  const auto for_own_entries = [&](const auto& take) {
    const Index fraction = std::max(ceil_div(rows, thread_count()), row_block);
    parallel_blocks(rows, fraction, [&](Index begin, Index end) {
      const auto count = static_cast<std::uint64_t>(end - begin);
      scan([&](Index row, NodeId column, float value) {
        if (static_cast<std::uint64_t>(row - begin) < count) take(row, column, value);
      });
    });
  };
  for_own_entries([&](Index row, NodeId, float) { ++offsets[row + 1]; });
  allocate_entries(matrix, with_values);

  auto* indices = matrix.indices.data<NodeId>();
  auto* values = matrix.values.data<float>();
  for_own_entries([&](Index row, NodeId column, float value) {
    const Index entry = offsets[row]++;
    indices[entry] = column;
    if (with_values) values[entry] = value;
  });
  // Filling moved each row's offset to its end.
  std::shift_right(offsets, offsets + rows + 1, 1);
  offsets[0] = 0;
  return matrix;
}

Csr merge_repeats(const Csr& sorted, Repeats repeats) {
  const CsrView from = view_of(sorted);
  const auto repeated = [&](Index row, Index e) {
    return e > from.offsets[row] && from.indices[e] == from.indices[e - 1];
  };
  Csr merged = empty_csr(sorted.rows, sorted.columns);
  Index* offsets = merged.offsets.data<Index>();
  parallel_for(sorted.rows, row_block, [&](Index row) {
    Index kept = 0;
    for (Index e = from.offsets[row]; e < from.offsets[row + 1]; ++e) {
      kept += repeated(row, e) ? 0 : 1;
    }
    offsets[row + 1] = kept;
  });
  if (std::reduce(offsets, offsets + sorted.rows + 1) == sorted.entries()) return sorted;

  allocate_entries(merged, sorted.values || repeats == Repeats::add);
  auto* indices = merged.indices.data<NodeId>();
  auto* values = merged.values.data<float>();
  parallel_for(sorted.rows, row_block, [&](Index row) {
    Index to = offsets[row] - 1;
    for (Index e = from.offsets[row]; e < from.offsets[row + 1]; ++e) {
      const bool again = repeated(row, e);
      if (!again) indices[++to] = from.indices[e];
      if (values == nullptr) continue;
      if (!again) {
        values[to] = from.value(e);
      } else if (repeats == Repeats::add) {
        values[to] += from.value(e);
      } else {
        values[to] = std::max(values[to], from.value(e));
      }
    }
  });
  return merged;
}

void require_in_range(std::span<const NodeId> ids, Index count, std::string_view what) {
  const auto outside = [count](NodeId id) { return id < 0 || id >= count; };
  std::atomic<bool> any = false;
  parallel_blocks(std::ssize(ids), 1 << 20, [&](Index begin, Index end) {
    if (std::count_if(ids.begin() + begin, ids.begin() + end, outside) > 0) any = true;
  });
  if (!any) return;
  const auto found = std::ranges::find_if(ids, outside);
  throw InputError(fmt::format("entry {} has {} {}, out of range; use 0 to {}", found - ids.begin(),
                               what, *found, count - 1));
}

Entries in_blocks(Entries all, const Coordinates& entries,
                  const std::shared_ptr<std::byte>& owner = {}) {
  constexpr std::size_t block = 1 << 17;
  for (std::size_t first = 0; first < entries.rows.size(); first += block) {
    const std::size_t size = std::min(block, entries.rows.size() - first);
    all.add({entries.rows.subspan(first, size), entries.columns.subspan(first, size),
             entries.values.empty() ? entries.values : entries.values.subspan(first, size), owner});
  }
  return all;
}

}  // namespace

Csr make_csr(Index rows, Index columns, const Coordinates& entries, CsrOptions options) {
  const std::size_t count = entries.rows.size();
  const bool with_values = !entries.values.empty();
  if (entries.columns.size() != count || (with_values && entries.values.size() != count)) {
    throw InputError(fmt::format("{} rows, {} columns and {} values do not pair up as entries",
                                 count, entries.columns.size(), entries.values.size()));
  }
  if (options.mirror && rows != columns) {
    throw InputError(fmt::format("a matrix of {} by {} cannot be mirrored", rows, columns));
  }
  require_in_range(entries.rows, rows, "row");
  require_in_range(entries.columns, columns, "column");
  require_sizes(rows, columns);
  return make_csr(in_blocks({rows, columns}, entries), options);
}

Csr make_csr(Entries entries, CsrOptions options) {
  const Csr matrix = sorted_rows(std::move(entries), options.mirror);
  return options.repeats == Repeats::keep ? matrix : merge_repeats(matrix, options.repeats);
}

void validate(const Csr& matrix, Checks checks) {
  const auto offsets = matrix.offsets.span<const Index>();
  if (matrix.rows < 0 || std::ssize(offsets) != matrix.rows + 1 || offsets.front() != 0 ||
      offsets.back() != matrix.entries() || !std::ranges::is_sorted(offsets)) {
    throw InputError(
        fmt::format("a sparse matrix of {} rows needs {} offsets that rise from 0 to {}",
                    matrix.rows, matrix.rows + 1, matrix.entries()));
  }
  const auto values = matrix.values.span<const float>();
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (matrix.values && (std::ssize(values) != matrix.entries() ||
                        (checks == Checks::entries && !std::ranges::all_of(values, is_finite)))) {
    throw InputError(fmt::format("a sparse matrix of {} entries needs as many values, all finite",
                                 matrix.entries()));
  }
  if (checks == Checks::entries) {
    require_in_range(matrix.indices.span<const NodeId>(), matrix.columns, "column");
  }
}

Csr take_rows(const Csr& matrix, const Tensor& rows) {
  const CsrView from = view_of(matrix);
  const auto wanted = rows.span<const NodeId>();
  require_in_range(wanted, matrix.rows, "row");
  Csr taken{.rows = rows.size(),
            .columns = matrix.columns,
            .offsets = Tensor::host(DType::int64, {rows.size() + 1})};
  auto* offsets = taken.offsets.data<Index>();
  offsets[0] = 0;
  for (Index i = 0; i < taken.rows; ++i) offsets[i + 1] = offsets[i] + from.length(wanted[i]);
  taken.indices = Tensor::host(DType::int32, {offsets[taken.rows]});
  if (matrix.values) taken.values = Tensor::host(DType::float32, {taken.entries()});
  auto* indices = taken.indices.data<NodeId>();
  auto* values = taken.values.data<float>();
  parallel_for(taken.rows, row_block, [&](Index i) {
    const Index first = from.offsets[wanted[i]];
    std::copy_n(from.indices + first, from.length(wanted[i]), indices + offsets[i]);
    if (values != nullptr) {
      std::copy_n(from.values + first, from.length(wanted[i]), values + offsets[i]);
    }
  });
  try {
    validate(taken);
  } catch (const InputError&) {
    validate(matrix);  // which numbers the entry as the caller knows it
    throw;
  }
  return taken;
}

Tensor entry_values(const Csr& matrix) {
  if (matrix.values) return matrix.values;
  Tensor ones = Tensor::host(DType::float32, {matrix.entries()});
  std::ranges::fill(ones.span<float>(), 1.0F);
  return ones;
}

Csr transpose(const Csr& matrix) {
  const CsrView from = view_of(matrix);
  return group_by_row(matrix.columns, matrix.rows, from.values != nullptr, [&](const auto& emit) {
    for (NodeId row = 0; row < matrix.rows; ++row) {
      const Index end = from.offsets[row + 1];
      for (Index e = from.offsets[row]; e < end; ++e) emit(from.indices[e], row, from.value(e));
    }
  });
}

std::uint64_t asymmetry_of(const Csr& matrix) {
  const CsrView view = view_of(matrix);
  // An entry above the diagonal adds its hash, and its twin below takes the same hash away.
  std::atomic<std::uint64_t> balance = 0;
  parallel_blocks(matrix.rows, row_block, [&](Index begin, Index end) {
    std::uint64_t sum = 0;
    for (Index row = begin; row < end; ++row) {
      for (Index e = view.offsets[row]; e < view.offsets[row + 1]; ++e) {
        const Index column = view.indices[e];
        const RandomKey pair(std::min(row, column) << 32 | std::max(row, column));
        const std::uint64_t hash = pair[std::bit_cast<std::uint32_t>(view.value(e))].bits();
        sum += hash * static_cast<std::uint64_t>(std::clamp<Index>(column - row, -1, 1));
      }
    }
    balance += sum;
  });
  return balance;
}

bool is_symmetric(const Csr& matrix) {
  return matrix.rows == matrix.columns && asymmetry_of(matrix) == 0;
}

Entries entries_of(const Csr& matrix) {
  const Tensor rows = entry_rows(matrix);
  return in_blocks({matrix.rows, matrix.columns},
                   {rows.span<const NodeId>(), matrix.indices.span<const NodeId>(),
                    matrix.values.span<const float>()},
                   rows.storage().data);
}

PlacedEntries sort_entries(Index rows, Index columns, const Coordinates& entries) {
  // Each place travels as the bits of a value, which must be finite.
  if (entries.rows.size() >= std::bit_cast<std::uint32_t>(INFINITY)) {
    throw InputError("values on edges are kept for at most 2,139,095,039 edges; leave them out");
  }
  std::vector<float> places(entries.rows.size());
  for (std::uint32_t e = 0; float& place : places) place = std::bit_cast<float>(e++);
  Csr sorted = make_csr(rows, columns, {entries.rows, entries.columns, places});
  const Tensor values = places.empty() ? Tensor::of(places) : sorted.values;
  sorted.values = {};
  return {sorted, {values.storage(), Layout::contiguous(DType::int32, values.shape())}};
}

Tensor entry_rows(const Csr& matrix) {
  Tensor rows = Tensor::host(DType::int32, {matrix.entries()});
  const Index* offsets = matrix.offsets.data<Index>();
  auto* ids = rows.data<NodeId>();
  parallel_for(matrix.rows, row_block, [&](Index row) {
    std::fill(ids + offsets[row], ids + offsets[row + 1], static_cast<NodeId>(row));
  });
  return rows;
}

Csr to_sparse(const Tensor& dense) {
  const ConstMatrix from = dense.matrix();
  Csr matrix = empty_csr(from.rows, from.columns);
  Index* offsets = matrix.offsets.data<Index>();
  parallel_for(from.rows, rows_per_block(from.columns), [&](Index row) {
    offsets[row + 1] = from.columns - std::count(from.row(row), from.row(row) + from.columns, 0.0F);
  });
  allocate_entries(matrix, true);
  auto* indices = matrix.indices.data<NodeId>();
  auto* values = matrix.values.data<float>();
  parallel_for(from.rows, rows_per_block(from.columns), [&](Index row) {
    Index to = offsets[row];
    for (NodeId column = 0; column < from.columns; ++column) {
      if (from.row(row)[column] == 0) continue;
      indices[to] = column;
      values[to++] = from.row(row)[column];
    }
  });
  return matrix;
}

Tensor to_dense(const Csr& matrix) {
  Tensor dense = Tensor::host(DType::float32, {matrix.rows, matrix.columns});
  const Matrix to = dense.matrix();
  const CsrView from = view_of(matrix);
  parallel_for(to.rows, rows_per_block(to.columns), [&](Index row) {
    std::fill_n(to.row(row), to.columns, 0.0F);
    for (Index e = from.offsets[row]; e < from.offsets[row + 1]; ++e) {
      to.row(row)[from.indices[e]] += from.value(e);
    }
  });
  return dense;
}

}  // namespace vicinal
