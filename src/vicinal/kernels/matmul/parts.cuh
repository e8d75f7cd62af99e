// Factors as sums of bfloat16 parts, and a warp group's product of one stretch of their depth.
#pragma once

#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/matmul/tall.hpp"
#include "vicinal/kernels/wgmma.cuh"

namespace vicinal::cuda::parts {

inline constexpr int group_threads = 4 * warp_size;
/// Of the tile that a warp group multiplies at once.
inline constexpr int tile_side = 64;

/// A thread has two neighbouring columns out of each eight, in two rows that are eight apart.
using Totals = std::array<float, 32>;

template <DType Type>
struct Split {
  static constexpr int count = Type == DType::float32 ? 3 : 1;
  static constexpr int value_bytes = Type == DType::float32 ? 4 : 2;
  /// Of a stretch.
  static constexpr int depth = 128 / value_bytes;
  static constexpr int part_bytes = depth * wgmma::row_bytes;
  static constexpr int tile_bytes = count * part_bytes;

  /// Of two values, the largest first.
  using Pair = std::array<std::uint32_t, count>;

  __device__ static Pair of(float low, float high) {
    Pair pair{};
#pragma unroll
    for (int part = 0; part < count; ++part) {
      pair[part] = half_pair(low, high, DType::bfloat16);
      low -= __uint_as_float(pair[part] << 16);
      high -= __uint_as_float(pair[part] & 0xffff0000);
    }
    return pair;
  }

  /// A thread's share of the left factor.
  struct Left {
    std::array<std::array<std::uint32_t, depth / 4>, count> words;

    /// Its two values out of eight of the depth, in one of its rows.
    __device__ void set(int eight, int row, const Pair& pair) {
#pragma unroll
      for (int part = 0; part < count; ++part) {
        words[part][2 * eight + row] = pair[part];
        wgmma::pin(words[part][2 * eight + row]);
      }
    }
  };

  /// Tensor cores cut their sums off, and do not round. So each stretch has a sum of its own, which
  /// takes the small terms first.
  __device__ static void start(Totals& stretch, const Left& left, std::uint64_t right) {
    stretch = {};
    for (float& total : stretch) wgmma::pin(total);
    wgmma::begin();
#pragma unroll
    for (int order = count - 1; order >= 0; --order) {
#pragma unroll
      for (int part = 0; part <= order; ++part) {
#pragma unroll
        for (int k = 0; k < depth; k += 16) {
          wgmma::add(stretch, &left.words[part][k / 4],
                     right + ((order - part) * part_bytes + k * wgmma::row_bytes) / 16);
        }
      }
    }
    wgmma::commit();
  }

  /// After the product has been awaited.
  __device__ static void join(Totals& totals, Totals& stretch) {
#pragma unroll
    for (int i = 0; i < std::ssize(totals); ++i) {
      wgmma::pin(stretch[i]);
      totals[i] += stretch[i];
    }
  }
};

template <class Value>
__device__ Value load_if(bool exists, const void* from) {
  Value value{};
  if (exists) value = *static_cast<const Value*>(from);
  return value;
}

/// Keeps the compiler from computing what follows from it ahead of a loop, in registers that the
/// products need.
__device__ inline int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// An infinity has NaNs for parts, so a total that is not finite is summed again like this.
__device__ inline float plain_sum(const ConstAnyMatrix& left, const ConstAnyMatrix& right,
                                  Transposes transposes, Index row, Index column, Index first,
                                  Index end) {
  const auto at = [](ConstAnyMatrix factor, bool transposed, Index i, Index j) {
    return transposed ? factor.row(j)[i] : factor.row(i)[j];
  };
  float total = 0;
  for (Index k = first; k < end && !isnan(total); ++k) {
    total += at(left, transposes.left, row, k) * at(right, transposes.right, k, column);
  }
  return total;
}

inline bool can_split(const Context& context, const Matmul& op) {
  const bool is_full = op.left.dtype == DType::float32 && !op.tf32;
  return context.info().has_wgmma && op.batch.count == 1 && op.scale == 1 && op.left.aligned &&
         (is_full || op.left.dtype == DType::bfloat16);
}

}  // namespace vicinal::cuda::parts
