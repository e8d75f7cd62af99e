// What the two devices share of sorting a list of edges.
#pragma once

#include "vicinal/core/random.hpp"
#include "vicinal/graph/edge_list.hpp"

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
  /// Their fingerprint is the sum of these.
  VICINAL_HOST_DEVICE std::uint64_t hash(Index i) const { return RandomKey(i)[(*this)[i]].bits(); }
};

/// The entries of a matrix, as they were listed and then the loops that are added.
struct ListedEntries {
  Integers row_ids;
  Integers column_ids;
  const Index* numbers;  ///< null if each one's is its place
  Index listed;
  Index rows;
  Index columns;
  bool renews_loops;

  VICINAL_HOST_DEVICE Index count() const {
    return listed + (renews_loops ? (rows < columns ? rows : columns) : 0);
  }
  VICINAL_HOST_DEVICE bool is_stray(Index e) const {
    return e < listed &&
           (row_ids[e] < 0 || row_ids[e] >= rows || column_ids[e] < 0 || column_ids[e] >= columns);
  }
  /// An entry that is left out gets the row after the last.
  VICINAL_HOST_DEVICE Index row(Index e) const {
    if (e >= listed) return e - listed;
    return is_stray(e) || (renews_loops && row_ids[e] == column_ids[e]) ? rows : row_ids[e];
  }
  VICINAL_HOST_DEVICE Index column(Index e) const {
    return e < listed ? column_ids[e] : e - listed;
  }
  VICINAL_HOST_DEVICE Index number(Index e) const { return numbers == nullptr ? e : numbers[e]; }
};

/// Where a sort writes. `offsets` has two more than there are rows: the last is 1 if an entry is
/// stray, and else 0.
struct SortedEntries {
  Index* offsets;
  NodeId* indices;
  Index* numbers;
};

namespace cuda {
void sort(Context& context, const ListedEntries& entries, const SortedEntries& sorted);
/// As int32.
Tensor entry_rows(Context& context, const SortedEdges& edges);
std::uint64_t fingerprint(Context& context, Integers values, Index count);
}  // namespace cuda

}  // namespace vicinal
