// Which columns of a row one thread holds. Row-wise kernels are written once against this shape
// (`count`, `index`, `load`, `store`); columns.cuh has the GPU's kinds.
#pragma once

#include <array>

#include "vicinal/core/base.hpp"

/// Before a loop over a Pack: unrolled on the GPU, vectorised on the CPU.
#if defined(__CUDA_ARCH__)
#define VICINAL_EACH_COLUMN _Pragma("unroll")
#elif defined(__CUDACC__)
#define VICINAL_EACH_COLUMN
#else
#define VICINAL_EACH_COLUMN _Pragma("omp simd")
#endif

namespace vicinal {

/// Values that stay in registers.
template <int Count>
using Pack = std::array<float, Count>;

/// `Count` consecutive columns, all of which exist.
template <int Count>
struct ColumnRun {
  static constexpr int count = Count;
  Index first;

  VICINAL_HOST_DEVICE Index index(int i) const { return first + i; }

  VICINAL_HOST_DEVICE Pack<Count> load(const float* row) const {
    Pack<Count> pack;
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Count; ++i) pack[i] = row[first + i];
    return pack;
  }

  VICINAL_HOST_DEVICE void store(float* row, const Pack<Count>& pack) const {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < Count; ++i) row[first + i] = pack[i];
  }
};

/// Calls `body` with runs that cover the columns from `first` to `end` once, the widest first.
template <int Count = 16, class Body>
void for_column_runs(Index first, Index end, const Body& body) {
  for (; first + Count <= end; first += Count) body(ColumnRun<Count>{first});
  if constexpr (Count > 1) for_column_runs<Count / 4>(first, end, body);
}

}  // namespace vicinal
