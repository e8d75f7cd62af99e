// Sparse matrices in host memory, as compressed rows.
#pragma once

#include <cstdint>
#include <span>

#include "vicinal/core/tensor.hpp"
#include "vicinal/io/entries.hpp"

namespace vicinal {

/// Copies share the arrays.
struct Csr {
  Index rows = 0;
  Index columns = 0;
  Tensor offsets;  ///< int64, rows + 1
  Tensor indices;  ///< int32: each entry's column
  Tensor values;   ///< float32; absent when every entry is 1

  Index entries() const { return indices.size(); }
};

/// A Csr's arrays as kernels see them, on either device.
struct CsrView {
  const Index* offsets = nullptr;
  const NodeId* indices = nullptr;
  const float* values = nullptr;

  VICINAL_HOST_DEVICE Index length(Index row) const { return offsets[row + 1] - offsets[row]; }
  VICINAL_HOST_DEVICE float value(Index entry) const {
    return values == nullptr ? 1.0F : values[entry];
  }
};

inline CsrView view_of(const Csr& matrix) {
  return {matrix.offsets.data<Index>(), matrix.indices.data<NodeId>(), matrix.values.data<float>()};
}

/// Entries in any order.
struct Coordinates {
  std::span<const NodeId> rows;
  std::span<const NodeId> columns;
  std::span<const float> values = {};  ///< empty when every entry is 1
};

/// What becomes of entries that share a row and a column.
enum class Repeats : std::uint8_t { keep, add, largest };

struct CsrOptions {
  bool mirror = false;  ///< also store (j, i) for each (i, j)
  Repeats repeats = Repeats::keep;
};

/// Each row comes out sorted by column; repeats that are kept stay in their given order.
Csr make_csr(Index rows, Index columns, const Coordinates& entries, CsrOptions options = {});
/// The same, of entries that are known to be in range. It frees them as it goes.
Csr make_csr(Entries entries, CsrOptions options = {});

struct PlacedEntries {
  Csr pattern;
  Tensor places;  ///< int32: where each entry was in the list
};

/// As `make_csr`, of entries without values.
PlacedEntries sort_entries(Index rows, Index columns, const Coordinates& entries);

/// How much of an array is looked at. A rank checks the entries of its own shard alone.
enum class Checks : std::uint8_t { entries, sizes };

/// Throws an InputError unless the arrays fit the sizes and every entry is in range and finite.
void validate(const Csr& matrix, Checks checks = Checks::entries);

/// A copy of the rows that the int32 `rows` lists, validated.
Csr take_rows(const Csr& matrix, const Tensor& rows);

Csr transpose(const Csr& matrix);

/// Whether the matrix equals its transpose, entry for entry. It compares 64-bit sums of hashes,
/// which takes one pass and no memory.
bool is_symmetric(const Csr& matrix);

/// Each entry's row, as int32.
Tensor entry_rows(const Csr& matrix);

/// Each entry's value, ones included.
Tensor entry_values(const Csr& matrix);

Csr to_sparse(const Tensor& dense);
Tensor to_dense(const Csr& matrix);

}  // namespace vicinal
