// Every thread does the same work on memory of its own, in the widest vectors that it has.
#include <algorithm>
#include <array>

#include <unistd.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/profile/probes.hpp"

namespace vicinal::profiling {
namespace {

template <class Number, int Bytes>
struct Lanes {
  using Vector [[gnu::vector_size(Bytes)]] = Number;
  Vector all;
};

/// Calls `body(thread, vector bytes as a constant)` on all threads at once.
template <class Body>
void on_all_threads(Simd simd, const Body& body) {
#pragma omp parallel for schedule(static, 1)
  for (int thread = 0; thread < thread_count(); ++thread) {
    if (simd == Simd::avx512) {
      vectorized(simd, [&] { body(thread, std::integral_constant<int, 64>()); });
    } else if (simd == Simd::avx2) {
      vectorized(simd, [&] { body(thread, std::integral_constant<int, 32>()); });
    } else {
      body(thread, std::integral_constant<int, 16>());
    }
  }
}

constexpr int vector_bytes(Simd simd) {
  return simd == Simd::avx512 ? 64 : simd == Simd::avx2 ? 32 : 16;
}

/// The compiler must assume that this reads and changes all memory.
void touch(void* data) {
  asm volatile("" : : "r"(data) : "memory");
}

template <class Number>
double fma_rate(Context& context) {
  // Enough to fill two pipes of latency five, and few enough for sixteen registers.
  constexpr int chains = 12;
  constexpr int turns = 1 << 19;
  const double flops =
      2.0 * chains * turns * thread_count() * vector_bytes(context.simd()) / sizeof(Number);
  return best_rate(context, flops, [&] {
    on_all_threads(context.simd(), [](int /*thread*/, auto bytes) {
      std::array<Lanes<Number, bytes>, chains + 1> start{};
      touch(start.data());
      auto sums = start;
#pragma GCC unroll 2
      for (int turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 12
        for (int i = 0; i < chains; ++i) {
          sums[i].all = sums[i].all * sums[chains].all + sums[chains].all;
        }
      }
      start = sums;
      touch(start.data());
    });
  });
}

/// Several streams at once keep more of a core's misses in flight.
template <bool Writes, int Bytes>
void sweep(std::byte* data, Index size) {
  using Vector = Lanes<std::int64_t, Bytes>::Vector;
  constexpr int streams = 4;
  const Index length = size / streams / Bytes;
  auto* vectors = reinterpret_cast<Vector*>(data);
  std::array<Lanes<std::int64_t, Bytes>, streams> sums{};
#pragma GCC unroll 4
  for (Index i = 0; i < length; ++i) {
#pragma GCC unroll 4
    for (int stream = 0; stream < streams; ++stream) {
      if constexpr (Writes) {
        vectors[stream * length + i] += 1;
      } else {
        sums[stream].all ^= vectors[stream * length + i];
      }
    }
  }
  vectors[0] ^= sums[0].all ^ sums[1].all ^ sums[2].all ^ sums[3].all;
  touch(data);
}

/// The better of reading, and of reading and writing back, where each thread has `size` bytes.
double bandwidth(Context& context, Index size) {
  // An odd number of lines keeps the streams in different sets of a cache.
  size = (size / 256 | 1) * 256;
  const Index sweeps = ceil_div(Index{1} << 26, size);
  const auto memory = allocate_pages(size * thread_count(), Pages::huge);
  const auto rate = [&](auto writes) {
    return best_rate(
        context, static_cast<double>((writes ? 2 : 1) * sweeps * size * thread_count()), [&] {
          on_all_threads(context.simd(), [&](int thread, auto bytes) {
            for (Index i = 0; i < sweeps; ++i) {
              sweep<decltype(writes)::value, bytes>(memory.get() + thread * size, size);
            }
          });
        });
  };
  // Writing comes first: pages that were never written are all one page of zeros.
  const double updating = rate(std::true_type());
  return std::max(updating, rate(std::false_type()));
}

struct CacheSizes {
  Index l1 = 0;
  Index l3 = 0;
};

CacheSizes cache_sizes() {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  return {sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE)};
#else
  return {};
#endif
}

}  // namespace

Amounts probe_cpu(Context& context) {
  const auto [l1, l3] = cache_sizes();
  const Index l2 = context.info().cache_bytes;
  const Index threads = thread_count();
  Amounts rates;
  rates[Resource::fp32] = fma_rate<float>(context);
  rates[Resource::fp64] = fma_rate<double>(context);
  // Two threads may share a core and its caches.
  rates[Resource::l1] = bandwidth(context, std::max<Index>(l1, 32 << 10) * 3 / 8);
  rates[Resource::l2] = bandwidth(context, l2 * 3 / 8);
  if (l3 > 0) {
    rates[Resource::l3] = bandwidth(context, std::clamp(l3 / threads / 2, 3 * l2 / 2, 3 * l2));
  }
  const Index past_caches = std::max(4 * (l3 + threads * l2), std::max<Index>(threads, 4) << 26);
  rates[Resource::dram] =
      bandwidth(context, std::min(past_caches, available_host_bytes() / 4) / threads);
  return rates;
}

}  // namespace vicinal::profiling
