// Threads on the host. Work is cut by size, never by thread count, so sums keep their bits.
#pragma once

#include <algorithm>
#include <vector>

#include "vicinal/core/base.hpp"
#include "vicinal/core/error.hpp"

namespace vicinal {

/// Threads that parallel loops started from the calling thread will use.
int thread_count();
void set_thread_count(int threads);

/// Calls `body(begin, end)` for consecutive blocks that cover [0, count). It must not throw.
template <class Body>
void parallel_blocks(Index count, Index block, const Body& body) {
  const Index blocks = ceil_div(count, block);
#pragma omp parallel for schedule(dynamic) if (blocks > 1)
  for (Index b = 0; b < blocks; ++b) body(b * block, std::min(count, (b + 1) * block));
}

/// Calls `body(i)` for every i in [0, count), `block` of them at a time. It must not throw.
template <class Body>
void parallel_for(Index count, Index block, const Body& body) {
  parallel_blocks(count, block, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) body(i);
  });
}

/// `parallel_blocks` for a body that may throw. The error of the first block is thrown again.
template <class Body>
void parallel_attempts(Index count, Index block, const Body& body) {
  std::vector<std::exception_ptr> errors(ceil_div(count, block));
  parallel_blocks(count, block, [&](Index begin, Index end) {
    errors[begin / block] = attempt([&] { body(begin, end); });
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// Rows that make a block worth handing to a thread.
inline Index rows_per_block(Index columns) {
  constexpr Index elements = 1 << 15;
  return std::max<Index>(1, elements / std::max<Index>(columns, 1));
}

}  // namespace vicinal
