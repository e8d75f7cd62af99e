#include <cuda_fp16.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/profile/gpu/probe_kernels.hpp"

namespace vicinal::profiling {
namespace {

constexpr int probe_threads = 256;
constexpr int loads = 4;
constexpr int tile_vectors = probe_threads * loads;
constexpr Index tile_bytes = tile_vectors * sizeof(uint4);
constexpr int chains = 8;
constexpr int fma_turns = 1 << 14;

/// In assembly, since the compiler would drop a load that it has seen before.
template <Resource Level>
__device__ unsigned load_bits(const uint4* place) {
  uint4 v;
  // NOLINTBEGIN(bugprone-branch-clone): it does not read assembly
  if constexpr (Level == Resource::shared_memory) {
    asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(static_cast<unsigned>(__cvta_generic_to_shared(place))));
  } else if constexpr (Level == Resource::l1) {
    asm volatile("ld.global.ca.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(place));
  } else {
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(place));
  }
  // NOLINTEND(bugprone-branch-clone)
  return v.x ^ v.y ^ v.z ^ v.w;
}

// A block reads one tile in each turn, and the next in the next, round a ring of `mask` + 1 tiles.
// The ring's size decides which level holds it.
template <Resource Level>
__global__ void read_tiles(uint4* zeros, unsigned mask, int turns) {
  constexpr bool is_shared = Level == Resource::shared_memory;
  __shared__ uint4 shared[is_shared ? tile_vectors : 1];
  if constexpr (is_shared) {
    for (int i = 0; i < loads; ++i) shared[threadIdx.x + i * probe_threads] = {};
  }
  unsigned bits = 0;
  for (int turn = 0; turn < turns; ++turn) {
    const uint4* tile =
        (is_shared ? shared : zeros) + Index{(blockIdx.x + turn) & mask} * tile_vectors;
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      bits ^= load_bits<Level>(tile + threadIdx.x + Index{i} * probe_threads);
    }
  }
  if (bits != 0) zeros->x = bits;
}

__device__ __half2 fma(const __half2& a, const __half2& b, const __half2& c) {
  return __hfma2(a, b, c);
}

// Each thread has chains that do not wait for each other.
template <class Number>
// NOLINTNEXTLINE(performance-unnecessary-value-param): a kernel takes no reference
__global__ void chain_fmas(Number* zeros, Number factor, Number term) {
  using ::fma;
  using profiling::fma;
  Number sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = zeros[threadIdx.x + i];
#pragma unroll 32
  for (int turn = 0; turn < fma_turns; ++turn) {
#pragma unroll
    for (Number& sum : sums) sum = fma(sum, factor, term);
  }
  for (int i = 1; i < chains; ++i) sums[0] = fma(sums[i], factor, sums[0]);
  zeros[threadIdx.x] = sums[0];
}

unsigned filling_blocks(const Context& context) {
  return 8 * context.info().processors;
}

template <Resource Level>
Probe read_probe(const Context& context, const Storage& zeros, Index tiles, unsigned blocks,
                 int turns) {
  return {static_cast<double>(tile_bytes * blocks * turns), [=, &context] {
            read_tiles<Level><<<blocks, probe_threads, 0, cuda::stream(context)>>>(
                reinterpret_cast<uint4*>(zeros.data.get()), tiles - 1, turns);
            cuda::check_launch("measuring a bandwidth");
          }};
}

template <class Number>
Probe fma_probe(const Context& context, const Storage& zeros, int lanes) {
  const unsigned blocks = filling_blocks(context);
  return {2.0 * lanes * chains * fma_turns * probe_threads * blocks, [=, &context] {
            chain_fmas<<<blocks, probe_threads, 0, cuda::stream(context)>>>(
                reinterpret_cast<Number*>(zeros.data.get()), Number{}, Number{});
            cuda::check_launch("measuring arithmetic");
          }};
}

}  // namespace

Probe kernel_probe(const Context& context, Resource resource, const Storage& zeros) {
  const unsigned blocks = filling_blocks(context);
  const Index all_tiles = zeros.bytes / tile_bytes;
  // A large L2 is two halves, of which each may keep a copy.
  Index cached_tiles = 1;
  while (8 * cached_tiles * tile_bytes <= context.info().cache_bytes) cached_tiles *= 2;
  switch (resource) {
    case Resource::dram:
      return read_probe<Resource::l2>(context, zeros, all_tiles, all_tiles, 1);
    case Resource::l2:
      return read_probe<Resource::l2>(context, zeros, cached_tiles, blocks, 1000);
    case Resource::l1:
      return read_probe<Resource::l1>(context, zeros, 2, blocks, 2000);
    case Resource::shared_memory:
      return read_probe<Resource::shared_memory>(context, zeros, 1, blocks, 2000);
    case Resource::fp16:
      return fma_probe<__half2>(context, zeros, 2);
    case Resource::fp32:
      return fma_probe<float>(context, zeros, 1);
    default:
      return fma_probe<double>(context, zeros, 1);
  }
}

}  // namespace vicinal::profiling
