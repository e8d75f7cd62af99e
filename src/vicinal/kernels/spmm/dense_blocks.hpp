// The dense part of a sparse matrix's pattern, in the form that tensor cores multiply.
//
// The rows are sorted by community and then by length, and cut into panels. The columns that
// several rows of a panel name are its sources: each is fetched once for all of them. A block is a
// bit for each of a panel's rows and some of its sources.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "vicinal/graph/csr.hpp"

namespace vicinal {

struct alignas(16) DenseBlock {
  static constexpr int rows = 128;
  static constexpr int columns = 64;

  std::array<NodeId, columns> sources;
  /// A word for each thread, whose halves are those of its sixteen registers in `wgmma`'s operand
  /// A.
  std::array<std::uint32_t, rows * columns / 32> bits;

  VICINAL_HOST_DEVICE static int word_of(int row, int column) {
    return row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
  }
  VICINAL_HOST_DEVICE static std::uint32_t bit_of(int row, int column) {
    return 1U << (column % 2 * 16 + column / 8 * 2 + row % 16 / 8);
  }
  VICINAL_HOST_DEVICE bool has(int row, int column) const {
    return (bits[word_of(row, column)] & bit_of(row, column)) != 0;
  }
};

struct alignas(16) Panel {
  Index first_block;
  std::int32_t blocks;
  NodeId first_place;  ///< in the order of the rows
};

struct DenseBlocks {
  Tensor order;   ///< int32
  Tensor panels;  ///< they hold every row once; the longest come first
  Tensor blocks;
  Csr rest;  ///< repeats and the diagonal are always here
};

/// Of a square matrix whose rows have these labels. Absent if `must_pay`, and a sample of the
/// panels shows that gathering every entry is faster.
std::optional<DenseBlocks> find_dense_blocks(const Csr& matrix, const Tensor& labels,
                                             bool must_pay);

}  // namespace vicinal
