// Hopper's products by four warps at once: totals[64, N] += a[64, 16] * b[16, N], of bfloat16. They
// run in the background, with `a` in registers and `b` in shared memory. Only sm_90a has them.
#pragma once

#include <array>
#include <cstdint>

#include "vicinal/core/cuda.hpp"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define VICINAL_WGMMA(...) asm volatile(__VA_ARGS__)
#else
#define VICINAL_WGMMA(...) __trap()
#endif
#define VICINAL_EIGHT(d, i)                                                                     \
  "+f"((d)[i]), "+f"((d)[(i) + 1]), "+f"((d)[(i) + 2]), "+f"((d)[(i) + 3]), "+f"((d)[(i) + 4]), \
      "+f"((d)[(i) + 5]), "+f"((d)[(i) + 6]), "+f"((d)[(i) + 7])

namespace vicinal::cuda::wgmma {

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool is_compiled = true;
#else
inline constexpr bool is_compiled = false;
#endif

/// `b` is kept in rows of this size, from an address that eight of them divide.
inline constexpr int row_bytes = 128;
inline constexpr int alignment = 8 * row_bytes;

/// The launch must bring `alignment` bytes more than are used.
__device__ inline std::byte* shared_memory() {
  extern __shared__ std::byte shared_bytes[];
  return shared_bytes + -__cvta_generic_to_shared(shared_bytes) % alignment;
}

inline void reserve_shared_memory(const auto kernel, int bytes) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserving shared memory");
}

/// Where a row's 16-byte piece lies. The rows swizzle theirs, so that a column spans the banks.
__device__ inline int place_of(int row, int piece) {
  return row * row_bytes + (piece ^ row % 8) * 16;
}

__device__ inline std::uint64_t describe(const void* b) {
  constexpr std::uint64_t swizzled = 1ULL << 62;
  constexpr std::uint64_t eight_rows_on = std::uint64_t{alignment / 16} << 32;
  return (__cvta_generic_to_shared(b) & 0x3ffff) / 16 | eight_rows_on | swizzled;
}

/// Lets products see what this thread has written to shared memory, after the next barrier.
__device__ inline void publish() {
  VICINAL_WGMMA("fence.proxy.async.shared::cta;" :: : "memory");
}

__device__ inline void begin() {
  VICINAL_WGMMA("wgmma.fence.sync.aligned;" :: : "memory");
}

// NOLINTBEGIN(misc-unused-parameters): other GPUs have no use for them
__device__ inline void add(std::array<float, 8>& totals, const std::uint32_t* a, std::uint64_t b) {
  VICINAL_WGMMA(
      "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
      "{%8, %9, %10, %11}, %12, 1, 1, 1, 1;" : VICINAL_EIGHT(totals, 0) : "r"(a[0]),
      "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b) : "memory");
}

__device__ inline void add(std::array<float, 32>& totals, const std::uint32_t* a, std::uint64_t b) {
  VICINAL_WGMMA(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, "
      "%9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, "
      "%27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;" : VICINAL_EIGHT(totals, 0),
      VICINAL_EIGHT(totals, 8), VICINAL_EIGHT(totals, 16), VICINAL_EIGHT(totals, 24) : "r"(a[0]),
      "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b) : "memory");
}
// NOLINTEND(misc-unused-parameters)

__device__ inline void commit() {
  VICINAL_WGMMA("wgmma.commit_group.sync.aligned;" :: : "memory");
}

__device__ inline void await() {
  VICINAL_WGMMA("wgmma.wait_group.sync.aligned 0;" :: : "memory");
}

/// Keeps the compiler from moving work on a register across the calls above.
__device__ inline void pin(float& value) {
  asm volatile("" : "+f"(value)::"memory");
}

__device__ inline void pin(std::uint32_t& value) {
  asm volatile("" : "+r"(value)::"memory");
}

}  // namespace vicinal::cuda::wgmma

#undef VICINAL_EIGHT
#undef VICINAL_WGMMA
