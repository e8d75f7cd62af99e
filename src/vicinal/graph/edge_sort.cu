#include <algorithm>
#include <bit>

#include <cub/device/device_radix_sort.cuh>

#include "vicinal/core/cuda.hpp"
#include "vicinal/graph/edge_sort.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 256;

/// An entry's row above its column, so that one sort orders both.
using Key = std::uint64_t;

__device__ Index thread_number() {
  return Index{blockIdx.x} * block_threads + threadIdx.x;
}

/// The first place from which `is_before` no longer holds.
template <class Predicate>
__device__ Index partition_point(Index count, const Predicate& is_before) {
  Index low = 0;
  for (Index high = count; low < high;) {
    const Index middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// A thread to each entry.
__global__ void make_keys(const ListedEntries entries, int column_bits, Key* keys, Index* numbers,
                          Index* any_stray) {
  const Index e = thread_number();
  if (e >= entries.count()) return;
  const bool stray = entries.is_stray(e);
  if (stray) *any_stray = 1;
  keys[e] = entries.row(e) << column_bits | (stray ? 0 : entries.column(e));
  numbers[e] = entries.number(e);
}

// A thread to each entry, and to each row: a search costs the same however many rows are empty.
__global__ void read_keys(const Key* keys, Index count, Index rows, int column_bits,
                          const SortedEntries sorted) {
  const Index i = thread_number();
  if (i < count) sorted.indices[i] = static_cast<NodeId>(keys[i] & ((Key{1} << column_bits) - 1));
  if (i > rows) return;
  const Key first = static_cast<Key>(i) << column_bits;
  sorted.offsets[i] = partition_point(count, [&](Index e) { return keys[e] < first; });
}

// A thread to each entry.
__global__ void find_rows(const Index* offsets, Index rows, Index count, NodeId* found) {
  const Index e = thread_number();
  if (e >= count) return;
  found[e] =
      static_cast<NodeId>(partition_point(rows, [&](Index row) { return offsets[row + 1] <= e; }));
}

// The grid strides over the values. Sums of integers do not depend on their order.
__global__ void add_hashes(Integers values, Index count, unsigned long long* total) {
  unsigned long long sum = 0;
  for (Index i = thread_number(); i < count; i += Index{gridDim.x} * block_threads) {
    sum += values.hash(i);
  }
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(whole_warp, sum, distance);
  }
  if (threadIdx.x % warp_size == 0) atomicAdd(total, sum);
}

template <class... Parameters>
void launch(Context& context, void (*kernel)(Parameters...), Index threads,
            std::type_identity_t<Parameters>... arguments) {
  if (threads == 0) return;
  kernel<<<blocks_for(threads, block_threads), block_threads, 0, stream(context)>>>(arguments...);
  check_launch("sorting edges");
}

int bits_for(Index largest) {
  return static_cast<int>(std::bit_width(static_cast<Key>(largest)));
}

}  // namespace

void sort(Context& context, const ListedEntries& entries, const SortedEntries& sorted) {
  const Index count = entries.count();
  const int column_bits = bits_for(entries.columns);
  const int bits = std::max(column_bits + bits_for(entries.rows), 1);
  cub::DoubleBuffer<Key> keys;
  cub::DoubleBuffer<Index> numbers;
  std::size_t bytes = 0;
  const auto radix_sort = [&](void* workspace) {
    check(cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, numbers, count, 0, bits,
                                          stream(context)),
          "sorting edges");
  };
  radix_sort(nullptr);
  const Index words = round_up(count, 32);
  const Storage room = context.allocate(3 * words * Index{sizeof(Key)} + static_cast<Index>(bytes));
  auto* buffers = reinterpret_cast<Key*>(room.data.get());
  keys = {buffers, buffers + words};
  numbers = {sorted.numbers, reinterpret_cast<Index*>(buffers + 2 * words)};

  Index* any_stray = sorted.offsets + entries.rows + 1;
  context.backend().fill(reinterpret_cast<std::byte*>(any_stray), sizeof(Index), std::byte{0});
  launch(context, make_keys, count, entries, column_bits, keys.Current(), numbers.Current(),
         any_stray);
  radix_sort(buffers + 3 * words);
  if (numbers.Current() != sorted.numbers) {
    check(cudaMemcpyAsync(sorted.numbers, numbers.Current(), count * sizeof(Index),
                          cudaMemcpyDeviceToDevice, stream(context)),
          "copying");
  }
  launch(context, read_keys, std::max(count, entries.rows + 1), keys.Current(), count, entries.rows,
         column_bits, sorted);
}

Tensor entry_rows(Context& context, const SortedEdges& edges) {
  const Index count = edges.matrix.entries();
  Tensor rows = context.empty(Layout::contiguous(DType::int32, {count}));
  launch(context, find_rows, count, edges.offsets.data<Index>(), edges.matrix.rows, count,
         rows.data<NodeId>());
  return rows;
}

std::uint64_t fingerprint(Context& context, Integers values, Index count) {
  const Tensor total = context.zeros(DType::int64, {1});
  const Index resident = Index{2048} * context.info().processors;
  launch(context, add_hashes, std::min(count, resident), values, count,
         reinterpret_cast<unsigned long long*>(total.data<Index>()));
  return *context.download(total).data<Index>();
}

}  // namespace vicinal::cuda
