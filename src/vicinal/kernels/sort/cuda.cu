#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/sort/sort.hpp"

namespace vicinal::cuda {
namespace {

constexpr int counting_threads = 256;

__global__ void count_up(Index* numbers, Index count) {
  const Index i = Index{blockIdx.x} * counting_threads + threadIdx.x;
  if (i < count) numbers[i] = i;
}

/// The workspace holds the numbers, the sorted keys, and then what CUB needs.
Index array_bytes(Index count) {
  return round_up(count * Index{sizeof(Index)}, 256);
}

void radix_sort(const KeySort& op, std::byte* room, std::size_t& bytes, cudaStream_t stream) {
  const auto part = [&](Index i) {
    return room == nullptr ? nullptr : reinterpret_cast<Index*>(room + i * array_bytes(op.count));
  };
  check(cub::DeviceRadixSort::SortPairs(part(2), bytes, op.keys, part(1), part(0), op.order,
                                        op.count, 0, 64, stream),
        "sorting");
}

}  // namespace

Index sort_workspace_bytes(Index count) {
  std::size_t bytes = 0;
  radix_sort({nullptr, nullptr, count}, nullptr, bytes, nullptr);
  return 2 * array_bytes(count) + static_cast<Index>(bytes);
}

void run(Context& context, const KeySort& op, const Storage& workspace) {
  count_up<<<blocks_for(op.count, counting_threads), counting_threads, 0, stream(context)>>>(
      reinterpret_cast<Index*>(workspace.data.get()), op.count);
  check_launch("numbering keys");
  std::size_t bytes = workspace.bytes - 2 * array_bytes(op.count);
  radix_sort(op, workspace.data.get(), bytes, stream(context));
}

Index word_sort_workspace_bytes(Index count) {
  std::size_t bytes = 0;
  cub::DoubleBuffer<std::uint64_t> words;
  check(cub::DeviceRadixSort::SortKeys(nullptr, bytes, words, count), "sorting");
  return array_bytes(count) + static_cast<Index>(bytes);
}

void run(Context& context, const WordSort& op, const Storage& workspace) {
  const Index count = op.runs * op.run_length;
  std::byte* room = workspace.data.get();
  cub::DoubleBuffer words(op.words, reinterpret_cast<std::uint64_t*>(room));
  std::size_t bytes = workspace.bytes - array_bytes(count);
  check(cub::DeviceRadixSort::SortKeys(room + array_bytes(count), bytes, words, count,
                                       op.sorted_bits, op.bits, stream(context)),
        "sorting");
  if (words.Current() == op.words) return;
  check(cudaMemcpyAsync(op.words, room, count * sizeof(*op.words), cudaMemcpyDefault,
                        stream(context)),
        "sorting");
}

Index prefix_sum_workspace_bytes(Index count) {
  std::size_t bytes = 0;
  Index* values = nullptr;
  check(cub::DeviceScan::InclusiveSum(nullptr, bytes, values, values, count), "summing");
  return static_cast<Index>(bytes);
}

void run(Context& context, const PrefixSum& op, const Storage& workspace) {
  if (op.count == 0) return;
  std::size_t bytes = workspace.bytes;
  check(cub::DeviceScan::InclusiveSum(workspace.data.get(), bytes, op.values, op.values, op.count,
                                      stream(context)),
        "summing");
}

}  // namespace vicinal::cuda
