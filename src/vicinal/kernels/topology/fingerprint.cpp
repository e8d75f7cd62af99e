#include "vicinal/kernels/topology/fingerprint.hpp"

#include <atomic>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

HashedWords words_of(const Context& context, const Tensor& tensor) {
  if (!tensor.is_contiguous() || tensor.device() != context.device()) {
    throw InputError("a fingerprint is taken of a contiguous tensor, on its own device");
  }
  const Index element = size_of(tensor.dtype());
  return {tensor.storage().data.get(), tensor.size() * element,
          RandomKey(tensor.size())[element].bits()};
}

}  // namespace

std::uint64_t fingerprint(Context& context, const Tensor& tensor) {
  const HashedWords words = words_of(context, tensor);
  if constexpr (cuda_built) {
    if (context.on_gpu()) {
      const Tensor terms = context.empty(
          Layout::contiguous(DType::int64, {cuda::hash_blocks(context, words.bytes)}));
      write_fingerprint_terms(context, tensor, terms);
      return sum_of_terms(context.download(terms).span<const Index>());
    }
  }
  std::atomic<std::uint64_t> total = words.salt;
  parallel_blocks(words.count(), 1 << 17, [&](Index begin, Index end) {
    std::uint64_t sum = 0;
    for (Index i = begin; i < end; ++i) sum += HashedWords::hash(i, words[i]);
    total += sum;
  });
  return total;
}

void write_fingerprint_terms(Context& context, const Tensor& tensor, const Tensor& terms) {
  if (!context.on_gpu() || terms.device() != context.device() || terms.size() == 0 ||
      !terms.is_contiguous()) {
    throw InputError(
        "a fingerprint's terms are one or more contiguous values, on the tensor's GPU");
  }
  if constexpr (cuda_built) {
    cuda::write_terms(context, words_of(context, tensor), terms.data<Index>(), terms.size());
  }
}

PendingFingerprint Fingerprinter::start(Context& context, const Tensor& tensor) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) {
      return cuda::start_hashing(context, tensor, words_of(context, tensor), streams_);
    }
  }
  return [value = fingerprint(context, tensor)] { return value; };
}

}  // namespace vicinal
