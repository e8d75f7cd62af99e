// One body of plain loops, compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>

#include "vicinal/core/parallel.hpp"

namespace vicinal {

enum class Simd : std::uint8_t { portable, avx2, avx512 };

/// Eight floats at any address. A template's argument would drop its attributes.
using LooseVector [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = float;

/// The widest instruction set of this processor.
inline Simd best_simd() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    return Simd::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Simd::avx2;
#endif
  return Simd::portable;
}

namespace detail {

// `flatten` inlines the body and all it calls, which gives them this function's target.
#ifdef __x86_64__
template <class Body>
[[gnu::flatten,
  gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma")]] void run_avx512(const Body& body) {
  body();
}

template <class Body>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(const Body& body) {
  body();
}
#endif

template <class Body>
[[gnu::flatten]] void run_portable(const Body& body) {
  body();
}

}  // namespace detail

template <class Body>
void vectorized([[maybe_unused]] Simd simd, const Body& body) {
#ifdef __x86_64__
  if (simd == Simd::avx512) return detail::run_avx512(body);
  if (simd == Simd::avx2) return detail::run_avx2(body);
#endif
  detail::run_portable(body);
}

/// `parallel_blocks` with a vectorised body.
template <class Body>
void vectorized_blocks(Simd simd, Index count, Index block, const Body& body) {
  parallel_blocks(count, block,
                  [&](Index begin, Index end) { vectorized(simd, [&] { body(begin, end); }); });
}

}  // namespace vicinal
