// Which columns of a row one thread holds. Row-wise kernels are written once against this shape
// (`count`, `index`, `load`, `store`); columns.cuh has the GPU's kinds.
#pragma once

#include <array>

#include "vicinal/core/any_matrix.hpp"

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

  VICINAL_HOST_DEVICE Pack<Count> load(ConstAnyRow row) const {
    if (row.dtype == DType::float32) return load(row.floats());
    if constexpr (Count == 1) {
      return {row[first]};
    } else {
      // A copy, so that the caller's values need no address and can stay in registers.
      Pack<Count> widened;
      read_floats(row.from(first), Count, widened.data());
      return ColumnRun{0}.load(widened.data());
    }
  }

  VICINAL_HOST_DEVICE void store(AnyRow row, const Pack<Count>& pack) const {
    if (row.dtype == DType::float32) return store(row.floats(), pack);
    if constexpr (Count == 1) {
      row.set(first, pack[0]);
    } else {
      const Pack<Count> copy = pack;
      write_floats(copy.data(), Count, row.from(first));
    }
  }
};

/// Calls `body` with runs that cover the columns from `first` to `end` once, the widest first.
template <int Count = 16, class Body>
void for_column_runs(Index first, Index end, const Body& body) {
  for (; first + Count <= end; first += Count) body(ColumnRun<Count>{first});
  if constexpr (Count > 1) for_column_runs<Count / 4>(first, end, body);
}

}  // namespace vicinal
