// Names that host and device code share.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define VICINAL_HOST_DEVICE __host__ __device__
#else
#define VICINAL_HOST_DEVICE
#endif

namespace vicinal {

/// Sizes, offsets and all address arithmetic.
using Index = std::int64_t;

/// A node or a column, as a sparse matrix stores it.
using NodeId = std::int32_t;

/// Calls into CUDA files sit behind `if constexpr (cuda_built)`, so other builds need no stubs.
inline constexpr bool cuda_built = VICINAL_WITH_CUDA != 0;

VICINAL_HOST_DEVICE constexpr Index ceil_div(Index count, Index step) {
  return (count + step - 1) / step;
}

VICINAL_HOST_DEVICE constexpr Index round_up(Index count, Index step) {
  return ceil_div(count, step) * step;
}

}  // namespace vicinal
