// Tells whether a tensor's contents have changed, in one pass over them on their own device.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "vicinal/core/context.hpp"
#include "vicinal/core/random.hpp"

namespace vicinal {

/// A 64-bit hash of a contiguous tensor, the same on every device.
std::uint64_t fingerprint(Context& context, const Tensor& tensor);

/// Queues int64 terms whose sum is the fingerprint, for a CUDA graph, in which the host cannot
/// wait. Each term is the work of one block of threads.
void write_fingerprint_terms(Context& context, const Tensor& tensor, const Tensor& terms);

inline std::uint64_t sum_of_terms(std::span<const Index> terms) {
  std::uint64_t sum = 0;
  for (const Index term : terms) sum += static_cast<std::uint64_t>(term);
  return sum;
}

/// Waits for a fingerprint that was started, and gives it.
using PendingFingerprint = std::function<std::uint64_t()>;

namespace cuda {
struct HashStream;
}  // namespace cuda

/// Takes fingerprints without making the host wait. A GPU reads a large tensor beside the context's
/// later work.
class Fingerprinter {
 public:
  /// Of the tensor as the work queued so far leaves it. Later work must not write it until the
  /// wait.
  PendingFingerprint start(Context& context, const Tensor& tensor);

 private:
  std::vector<std::shared_ptr<cuda::HashStream>> streams_;
};

/// A tensor's bytes as eight-byte words. Its fingerprint is `salt` plus the words' hashes.
struct HashedWords {
  const std::byte* data;
  Index bytes;
  std::uint64_t salt;

  VICINAL_HOST_DEVICE Index count() const { return ceil_div(bytes, 8); }

  /// At any alignment. The last word is filled up with zeros.
  VICINAL_HOST_DEVICE std::uint64_t operator[](Index i) const {
    std::uint64_t word = 0;
    if (8 * i + 8 <= bytes) {
      memcpy(&word, data + 8 * i, 8);
      return word;
    }
    for (Index at = bytes - 1; at >= 8 * i; --at) word = word << 8 | std::uint8_t(data[at]);
    return word;
  }

  /// A bijection at each place, so a change to one word always shows.
  VICINAL_HOST_DEVICE static std::uint64_t hash(Index i, std::uint64_t word) {
    constexpr std::uint64_t odd = 0xd1342543de82ef95ULL;
    return RandomKey(word + static_cast<std::uint64_t>(i) * odd).bits();
  }
};

namespace cuda {
Index hash_blocks(const Context& context, Index bytes);
void write_terms(Context& context, HashedWords words, Index* terms, Index count);
/// On one of `streams` that is free, or on a new one.
PendingFingerprint start_hashing(Context& context, const Tensor& tensor, HashedWords words,
                                 std::vector<std::shared_ptr<HashStream>>& streams);
}  // namespace cuda

}  // namespace vicinal
