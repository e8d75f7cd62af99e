#pragma once

#include <cstdint>

#include "vicinal/core/context.hpp"
#include "vicinal/core/random.hpp"

namespace vicinal {

/// Integers of four or eight bytes.
struct Integers {
  const void* data;
  bool wide;

  static Integers of(const Tensor& tensor) {
    return {tensor.storage().data.get(), size_of(tensor.dtype()) == sizeof(Index)};
  }
  VICINAL_HOST_DEVICE Index operator[](Index i) const {
    return wide ? static_cast<const Index*>(data)[i] : static_cast<const NodeId*>(data)[i];
  }
  /// Their fingerprint is the sum of these.
  VICINAL_HOST_DEVICE std::uint64_t hash(Index i) const { return RandomKey(i)[(*this)[i]].bits(); }
};

/// A hash of a contiguous tensor of four- or eight-byte elements, the same on every device.
std::uint64_t fingerprint(Context& context, const Tensor& tensor);

namespace cuda {
void add_hashes(Context& context, Integers values, Index count, Index* total);
}  // namespace cuda

}  // namespace vicinal
