#include <algorithm>
#include <bit>

#include <cub/device/device_radix_sort.cuh>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/sort/sort.hpp"
#include "vicinal/kernels/topology/kernels.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 256;

using Key = std::uint64_t;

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
                          const Index* numbers, Index most_nodes, Index* splits) {
  const SideSort& side = sort.sides[blockIdx.y];
  const Index count = side.entries.count();
  keys += blockIdx.y * count;
  const Index i = thread_number();
  if (i < count) {
    side.indices[i] = static_cast<NodeId>(layout.column_of(keys[i]));
    side.numbers[i] = numbers[blockIdx.y * count + i];
  }
  splits += blockIdx.y * (most_nodes + 1);
  if (i <= most_nodes && i >= side.entries.rows) splits[i] = 0;
  if (i > side.entries.rows) return;
  const auto start_of = [&](Index row) {
    return partition_point(count, [&](Index e) { return keys[e] < layout.first_of(row); });
  };
  const Index first = side.offsets[i] = start_of(i);
  const Index end = start_of(i + 1);
  if (i < side.entries.rows) {
    splits[i] = side.splits_of(end - first);
  } else {
    side.counts->kept = first;
    side.counts->strays = count - end;
  }
}

// A thread to each row. The splits have been summed, through both sides.
__global__ void cut_rows(const __grid_constant__ Sort sort, Index most_nodes, const Index* splits) {
  const SideSort& side = sort.sides[blockIdx.y];
  const Index row = thread_number();
  if (row > side.entries.rows) return;
  const auto before = [&](Index place) { return place > 0 ? splits[place - 1] : 0; };
  const Index start = blockIdx.y * (most_nodes + 1);
  side.cut_row(static_cast<NodeId>(row), before(start + row) - before(start));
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

Index most_ids(const Sort& sort) {
  return std::max(sort.sides[0].entries.rows, sort.sides[0].entries.columns);
}

/// The workspace holds the keys twice, the numbers, the splits, and then what CUB needs.
struct SortPlan {
  explicit SortPlan(const Sort& its_sort)
      : sort(its_sort),
        most_nodes(sort.side_count == 1 ? sort.sides[0].entries.rows : most_ids(sort)),
        layout{bits_for(most_ids(sort)), bits_for(most_nodes + 1)},
        count(sort.side_count * sort.sides[0].entries.count()),
        splits(sort.side_count * (most_nodes + 1)) {}

  Index words() const { return round_up(count, 32); }
  Index own_bytes() const { return (3 * words() + round_up(splits, 32)) * Index{sizeof(Key)}; }

  void radix_sort(void* workspace, std::size_t& bytes, cudaStream_t stream) {
    check(cub::DeviceRadixSort::SortPairs(
              workspace, bytes, keys, numbers, count, sort.orders_columns ? 0 : layout.column_bits,
              layout.column_bits + layout.row_bits + sort.side_count - 1, stream),
          "sorting edges");
  }

  const Sort& sort;
  Index most_nodes;  ///< that are rows of a side
  KeyLayout layout;
  Index count;
  Index splits;
  cub::DoubleBuffer<Key> keys;
  cub::DoubleBuffer<Index> numbers;
};

}  // namespace

Index workspace_bytes(const Sort& sort) {
  SortPlan plan(sort);
  std::size_t bytes = 0;
  plan.radix_sort(nullptr, bytes, nullptr);
  return plan.own_bytes() +
         std::max(static_cast<Index>(bytes), prefix_sum_workspace_bytes(plan.splits));
}

void run(Context& context, const Sort& sort, const Storage& workspace) {
  SortPlan plan(sort);
  auto* buffers = reinterpret_cast<Key*>(workspace.data.get());
  plan.keys = {buffers, buffers + plan.words()};
  plan.numbers = {sort.sides[0].numbers, reinterpret_cast<Index*>(buffers + 2 * plan.words())};
  auto* splits = reinterpret_cast<Index*>(buffers + 3 * plan.words());
  const Storage rest = workspace.from(plan.own_bytes());
  auto bytes = static_cast<std::size_t>(rest.bytes);

  const Index entries = sort.sides[0].entries.count();
  launch(context, make_keys, entries, sort.side_count, sort, plan.layout, plan.keys.Current());
  if (!sort.is_done()) plan.radix_sort(rest.data.get(), bytes, stream(context));
  launch(context, read_keys, std::max(entries, plan.most_nodes + 1), sort.side_count, sort,
         plan.layout, plan.keys.Current(), plan.numbers.Current(), plan.most_nodes, splits);
  cuda::run(context, PrefixSum{splits, plan.splits}, rest);
  launch(context, cut_rows, plan.most_nodes + 1, sort.side_count, sort, plan.most_nodes, splits);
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
