// The dense part of a sparse matrix's pattern, in the form that tensor cores multiply.
//
// The rows are sorted by community and then by length, and cut into panels. The columns that
// several rows of a panel name are its sources: each is fetched once for all of them. A block is a
// bit for each of a panel's rows and some of its sources. Weights lie apart from the bits, in the
// order in which a warp needs them.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "vicinal/graph/csr.hpp"

namespace vicinal {

struct alignas(16) DenseBlock {
  static constexpr int rows = 128;
  static constexpr int columns = 64;
  static constexpr int strip_rows = 16;  ///< a warp's
  static constexpr int strips = rows / strip_rows;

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
  /// A register holds a pair of neighbouring columns. This has a bit for each that is not empty.
  VICINAL_HOST_DEVICE static std::uint32_t pairs_of(std::uint32_t word) {
    return (word | word >> 16) & 0xffff;
  }
  /// Calls `visit(row, first column)` for those of a strip, by thread and then by register.
  template <class Visit>
  VICINAL_HOST_DEVICE void for_pairs(int strip, const Visit& visit) const {
    for (int lane = 0; lane < 32; ++lane) {
      for (std::uint32_t left = pairs_of(bits[strip * 32 + lane]); left != 0; left &= left - 1) {
        const int i = std::countr_zero(left);
        visit(strip * strip_rows + i % 2 * 8 + lane / 4, i / 2 * 8 + lane % 4 * 2);
      }
    }
  }
};

/// The weights of such a pair, each as the sum of two bfloat16.
struct alignas(8) WeightPair {
  std::array<std::uint16_t, 2> high;
  std::array<std::uint16_t, 2> low;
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
  /// If the matrix has values: for each strip of the ordered rows, those of its blocks' pairs.
  std::vector<std::vector<std::array<float, 2>>> values = {};
};

/// Where each strip's pairs begin among all, and where the last one's end.
std::vector<Index> first_pairs(const DenseBlocks& dense);

/// The rest's values, and from `weight_pairs_start` the blocks' as WeightPairs, each times its
/// column's scale, if there are scales.
Tensor pack_weights(const DenseBlocks& dense, const float* column_scales);
inline Index weight_pairs_start(Index rest_entries) {
  return round_up(rest_entries, 2);
}

/// Of a square matrix whose rows have these labels. Absent if `must_pay`, and a sample of the
/// panels shows that gathering every entry is faster.
std::optional<DenseBlocks> find_dense_blocks(const Csr& matrix, const Tensor& labels,
                                             bool must_pay);

}  // namespace vicinal
