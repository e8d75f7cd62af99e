#include "vicinal/ops/listed/fingerprint.hpp"

#include <atomic>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {

std::uint64_t fingerprint(Context& context, const Tensor& tensor) {
  if (size_of(tensor.dtype()) < 4 || !tensor.is_contiguous() ||
      tensor.device() != context.device()) {
    throw InputError("a fingerprint is taken of contiguous four- or eight-byte elements, in place");
  }
  const Integers values = Integers::of(tensor);
  if constexpr (cuda_built) {
    if (context.on_gpu()) {
      const Tensor total = context.zeros(DType::int64, {1});
      cuda::add_hashes(context, values, tensor.size(), total.data<Index>());
      return *context.download(total).data<Index>();
    }
  }
  std::atomic<std::uint64_t> total = 0;
  parallel_blocks(tensor.size(), 1 << 17, [&](Index begin, Index end) {
    std::uint64_t sum = 0;
    for (Index i = begin; i < end; ++i) sum += values.hash(i);
    total += sum;
  });
  return total;
}

}  // namespace vicinal
