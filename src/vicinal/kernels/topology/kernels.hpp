// What the two devices share of planning a list of edges.
#pragma once

#include <array>
#include <cmath>

#include "vicinal/kernels/spmm/schedule.hpp"
#include "vicinal/kernels/topology/edge_list.hpp"

namespace vicinal {

/// Integers of four or eight bytes.
struct Integers {
  const void* data;
  bool wide;

  static Integers of(const Tensor& tensor) {
    return {tensor.storage().data.get(), size_of(tensor.dtype()) == sizeof(Index)};
  }
  VICINAL_HOST_DEVICE Index operator[](Index i) const {
    return wide ? static_cast<const Index*>(data)[i] : static_cast<const NodeId*>(data)[i];
  }
};

/// The first place from which `is_before` no longer holds.
template <class Predicate>
VICINAL_HOST_DEVICE Index partition_point(Index count, const Predicate& is_before) {
  Index low = 0;
  for (Index high = count; low < high;) {
    const Index middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// The entries of a matrix, as they were listed and then the loops that are added.
struct ListedEntries {
  Integers row_ids;
  Integers column_ids;
  const Index* numbers;  ///< null if each one's is its place
  Index listed;
  Index rows;
  Index columns;
  bool renews_loops;
  bool is_in_order = false;  ///< of their rows

  ListedEntries transposed() const {
    return {column_ids, row_ids, numbers, listed, columns, rows, renews_loops};
  }
  VICINAL_HOST_DEVICE Index count() const {
    return listed + (renews_loops ? (rows < columns ? rows : columns) : 0);
  }
  /// A loop that is left out gets the row after the last, and a stray entry the one after that.
  VICINAL_HOST_DEVICE Index row(Index e) const {
    if (e >= listed) return e - listed;
    const Index i = row_ids[e];
    const Index j = column_ids[e];
    if (i < 0 || i >= rows || j < 0 || j >= columns) return rows + 1;
    return renews_loops && i == j ? rows : i;
  }
  VICINAL_HOST_DEVICE Index column(Index e) const {
    const Index j = e < listed ? column_ids[e] : e - listed;
    return j >= 0 && j < columns ? j : 0;
  }
  VICINAL_HOST_DEVICE Index number(Index e) const { return numbers == nullptr ? e : numbers[e]; }
};

/// What the host needs to know of a sorted side.
struct SortCounts {
  Index kept;
  Index strays;
  Index split_rows;
  Index later_chunks;  ///< of split rows, after their first
};

/// The entries by one end, and where they go.
struct SideSort {
  ListedEntries entries;
  Index chunk_length;
  Index* offsets;
  NodeId* indices;
  Index* numbers;
  Chunk* chunks;
  SplitRow* split_rows;
  SortCounts* counts;

  /// What a row adds to the split rows, in the upper half, and to their later chunks.
  VICINAL_HOST_DEVICE Index splits_of(Index length) const {
    return length <= chunk_length ? 0 : (Index{1} << 32) + ceil_div(length, chunk_length) - 1;
  }

  /// Each row's first chunk has the row's place. `before` sums `splits_of` over the rows before it,
  /// and the row after the last gives the counts.
  VICINAL_HOST_DEVICE void cut_row(NodeId row, Index before) const {
    const Index splits = before >> 32;
    const Index earlier_chunks = before & 0xffffffff;
    if (row == entries.rows) {
      counts->split_rows = splits;
      counts->later_chunks = earlier_chunks;
      return;
    }
    Index first = offsets[row];
    const Index end = offsets[row + 1];
    if (end - first <= chunk_length) {
      chunks[row] = Chunk::of(first, end - first, row, Chunk::whole_row(RowPart::all));
      return;
    }
    const Index count = ceil_div(end - first, chunk_length);
    const Index slot = splits + earlier_chunks;
    const Index later = entries.rows + earlier_chunks - 1;
    split_rows[splits] = {row, static_cast<std::int32_t>(slot), static_cast<std::int32_t>(count)};
    for (Index i = 0; i < count; ++i, first += chunk_length) {
      const Index length = end - first < chunk_length ? end - first : chunk_length;
      chunks[i == 0 ? row : later + i] = Chunk::of(first, length, row, slot + i);
    }
  }
};

/// One side, or both. The second's numbers follow the first's in memory.
struct Sort {
  std::array<SideSort, 2> sides;
  int side_count;
  bool orders_columns;

  bool is_done() const {
    return side_count == 1 && !orders_columns && sides[0].entries.is_in_order;
  }
};

/// Something for each entry that depends on its row, which is found by a search.
struct EachEntry {
  enum class Kind : std::uint8_t {
    row,   ///< as int32
    mean,  ///< one over the target's in-degree
    gcn,   ///< one over the roots of both ends' in-degrees, or 0
  };

  Kind kind;
  CsrView matrix;
  Index rows;
  Index count;
  void* output;
  const Index* incoming = nullptr;  ///< the offsets by target
  bool rows_are_targets = true;

  VICINAL_HOST_DEVICE Index row_of(Index e) const {
    return partition_point(rows, [&](Index row) { return matrix.offsets[row + 1] <= e; });
  }

  VICINAL_HOST_DEVICE void write(Index e, Index row) const {
    if (kind == Kind::row) {
      static_cast<NodeId*>(output)[e] = static_cast<NodeId>(row);
      return;
    }
    const auto degree = [&](Index node) {
      return static_cast<float>(incoming[node + 1] - incoming[node]);
    };
    const Index column = matrix.indices[e];
    const float divisor = kind == Kind::gcn ? sqrtf(degree(row) * degree(column))
                                            : degree(rows_are_targets ? row : column);
    static_cast<float*>(output)[e] = divisor > 0 ? 1 / divisor : 0;
  }
};

/// output[i] = input[order[i]] * factors[i].
struct Reorder {
  Index count;
  Integers order;
  const float* input;
  float* output;
  const float* factors = nullptr;

  VICINAL_HOST_DEVICE void move(Index i) const {
    output[i] = input[order[i]] * (factors != nullptr ? factors[i] : 1);
  }
};

Index workspace_bytes(const Context& context, const Sort& sort);
void run(Context& context, const Sort& sort, const Storage& workspace);
void run(Context& context, const EachEntry& op);
void run(Context& context, const Reorder& op);

namespace cuda {
void run(Context& context, const Reorder& op);
/// As `vicinal::number_repeats`, of edges on the GPU. The host waits to hear if there are any.
Tensor number_repeats(Context& context, const SortedEdges& edges);
Index workspace_bytes(const Sort& sort);
void run(Context& context, const Sort& sort, const Storage& workspace);
void run(Context& context, const EachEntry& op);
}  // namespace cuda

}  // namespace vicinal
