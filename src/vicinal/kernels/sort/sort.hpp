#pragma once

#include "vicinal/core/context.hpp"

namespace vicinal {

/// Writes the places of the keys from the lowest to the highest. Equal ones keep their order.
struct KeySort {
  const Index* keys;
  Index* order;
  Index count;
};

Index sort_workspace_bytes(const Context& context, Index count);
void run(Context& context, const KeySort& op, const Storage& workspace);

/// Sorts words of so many bits in place. They lie in runs that are in order among each other.
struct WordSort {
  std::uint64_t* words;
  Index runs;
  Index run_length;
  int bits;
  int sorted_bits = 0;  ///< the lowest, by which they are in order already
};

Index word_sort_workspace_bytes(const Context& context, Index count);
void run(Context& context, const WordSort& op, const Storage& workspace);

/// Adds to each value those before it, in place.
struct PrefixSum {
  Index* values;
  Index count;
};

Index prefix_sum_workspace_bytes(const Context& context, Index count);
void run(Context& context, const PrefixSum& op, const Storage& workspace);

namespace cuda {
Index prefix_sum_workspace_bytes(Index count);
void run(Context& context, const PrefixSum& op, const Storage& workspace);
Index word_sort_workspace_bytes(Index count);
void run(Context& context, const WordSort& op, const Storage& workspace);
Index sort_workspace_bytes(Index count);
void run(Context& context, const KeySort& op, const Storage& workspace);
}  // namespace cuda

}  // namespace vicinal
