#include <algorithm>
#include <bit>

#include <cub/device/device_radix_sort.cuh>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/topology/kernels.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 256;

using Key = std::uint64_t;
using Word = unsigned long long;

/// An entry's side above its row above its column, so that one sort orders them all.
struct KeyLayout {
  int column_bits;
  int row_bits;

  __device__ Key first_of(Index row) const {
    return (Key{blockIdx.y} << row_bits | row) << column_bits;
  }
  __device__ Key column_of(Key key) const { return key & ((Key{1} << column_bits) - 1); }
};

__device__ Index thread_number() {
  return Index{blockIdx.x} * block_threads + threadIdx.x;
}

// A thread to each entry, and a row of blocks to each side.
__global__ void make_keys(const __grid_constant__ Sort sort, KeyLayout layout, Key* keys) {
  const SideSort& side = sort.sides[blockIdx.y];
  const Index e = thread_number();
  if (e == 0) *side.counts = {};
  const Index count = side.entries.count();
  if (e >= count) return;
  keys[blockIdx.y * count + e] =
      layout.first_of(side.entries.row(e)) | layout.column_of(side.entries.column(e));
  side.numbers[e] = side.entries.number(e);
}

// A thread to each entry, and to each row: a search costs the same however many rows are empty.
__global__ void read_keys(const __grid_constant__ Sort sort, KeyLayout layout, const Key* keys,
                          const Index* numbers) {
  const SideSort& side = sort.sides[blockIdx.y];
  const Index count = side.entries.count();
  keys += blockIdx.y * count;
  const Index i = thread_number();
  if (i < count) {
    side.indices[i] = static_cast<NodeId>(layout.column_of(keys[i]));
    side.numbers[i] = numbers[blockIdx.y * count + i];
  }
  if (i > side.entries.rows) return;
  const auto start_of = [&](Index row) {
    return partition_point(count, [&](Index e) { return keys[e] < layout.first_of(row); });
  };
  const Index first = side.offsets[i] = start_of(i);
  const Index end = start_of(i + 1);
  if (i == side.entries.rows) {
    side.counts->kept = first;
    side.counts->strays = count - end;
    return;
  }
  side.cut_row(static_cast<NodeId>(i), first, end, [](Index& counter, Index n) {
    return static_cast<Index>(atomicAdd(reinterpret_cast<Word*>(&counter), static_cast<Word>(n)));
  });
}

// A thread to each entry.
__global__ void write_entries(const EachEntry op) {
  if (const Index e = thread_number(); e < op.count) op.write(e, op.row_of(e));
}

// A thread to each value.
__global__ void reorder(const Reorder op) {
  if (const Index i = thread_number(); i < op.count) op.move(i);
}

// A thread to each entry, which searches a sorted row and reads through any other. It writes the
// entry's number, or if `repeats` is null only that there is a repeat.
__global__ void find_repeats(const EachEntry entries, bool is_sorted, std::int32_t* repeats,
                             std::int32_t* has_any) {
  const Index e = thread_number();
  if (e >= entries.count) return;
  const Index first = entries.matrix.offsets[entries.row_of(e)];
  const NodeId* columns = entries.matrix.indices + first;
  const Index place = e - first;
  const NodeId column = columns[place];
  Index repeat = 0;
  if (!is_sorted) {
    for (Index i = 0; i < place; ++i) repeat += columns[i] == column ? 1 : 0;
  } else if (place > 0 && columns[place - 1] == column) {
    repeat = place - partition_point(place, [&](Index i) { return columns[i] < column; });
  }
  if (repeats != nullptr) {
    repeats[e] = static_cast<std::int32_t>(repeat);
  } else if (repeat > 0) {
    *has_any = 1;
  }
}

template <class... Parameters>
void launch(Context& context, void (*kernel)(Parameters...), Index threads, int sides,
            std::type_identity_t<Parameters>... arguments) {
  const dim3 blocks(blocks_for(std::max<Index>(threads, 1), block_threads), sides);
  kernel<<<blocks, block_threads, 0, stream(context)>>>(arguments...);
  check_launch("planning a list of edges");
}

int bits_for(Index largest) {
  return static_cast<int>(std::bit_width(static_cast<Key>(largest)));
}

}  // namespace

void run(Context& context, const Sort& sort) {
  const ListedEntries& entries = sort.sides[0].entries;
  const Index most_nodes = std::max(entries.rows, entries.columns);
  const KeyLayout layout{bits_for(most_nodes), bits_for(most_nodes + 1)};
  const Index count = sort.side_count * entries.count();
  cub::DoubleBuffer<Key> keys;
  cub::DoubleBuffer<Index> numbers;
  std::size_t bytes = 0;
  const auto radix_sort = [&](void* workspace) {
    check(cub::DeviceRadixSort::SortPairs(
              workspace, bytes, keys, numbers, count, sort.orders_columns ? 0 : layout.column_bits,
              layout.column_bits + layout.row_bits + sort.side_count - 1, stream(context)),
          "sorting edges");
  };
  radix_sort(nullptr);
  const Index words = round_up(count, 32);
  const Storage room = context.allocate(3 * words * Index{sizeof(Key)} + static_cast<Index>(bytes));
  auto* buffers = reinterpret_cast<Key*>(room.data.get());
  keys = {buffers, buffers + words};
  numbers = {sort.sides[0].numbers, reinterpret_cast<Index*>(buffers + 2 * words)};

  launch(context, make_keys, entries.count(), sort.side_count, sort, layout, keys.Current());
  radix_sort(buffers + 3 * words);
  launch(context, read_keys, std::max(entries.count(), most_nodes + 1), sort.side_count, sort,
         layout, keys.Current(), numbers.Current());
}

void run(Context& context, const Reorder& op) {
  launch(context, reorder, op.count, 1, op);
}

void run(Context& context, const EachEntry& op) {
  launch(context, write_entries, op.count, 1, op);
}

Tensor number_repeats(Context& context, const SortedEdges& edges) {
  const Tensor& indices = edges.matrix.indices;
  const EachEntry entries{.matrix = {edges.offsets.data<Index>(), indices.data<NodeId>()},
                          .rows = edges.matrix.rows,
                          .count = indices.size()};
  const bool is_sorted = edges.count >= EdgeList::least_large;
  const Tensor has_any = context.zeros(DType::int32, {1});
  launch(context, find_repeats, entries.count, 1, entries, is_sorted, nullptr,
         has_any.data<std::int32_t>());
  if (*context.download(has_any).data<std::int32_t>() == 0) return {};
  Tensor repeats = context.empty(indices.layout());
  launch(context, find_repeats, entries.count, 1, entries, is_sorted, repeats.data<std::int32_t>(),
         nullptr);
  return repeats;
}

}  // namespace vicinal::cuda
