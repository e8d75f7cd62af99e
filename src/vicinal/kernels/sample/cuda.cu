#include <algorithm>
#include <bit>

#include "vicinal/core/cuda.hpp"
#include "vicinal/core/half.hpp"
#include "vicinal/kernels/sample/lists.hpp"

namespace vicinal::cuda {
namespace {

constexpr int item_threads = 128;
constexpr int copying_threads = 1024;
constexpr int rows_in_flight = 4;
/// Enough to fill the link. More would wait for it too, and keep a step from the processors.
constexpr Index blocks_across_link = 6;

template <class Op>
__global__ void each_item(const __grid_constant__ Op op, Index items) {
  const Index i = Index{blockIdx.x} * item_threads + threadIdx.x;
  if (i < items) op(i);
}

/// One row's way. Without a start it gets padding, and without an end it is left alone.
template <class Unit>
struct RowMove {
  const Unit* from = nullptr;
  Unit* to = nullptr;

  __device__ static RowMove of(const TakeRows& op, Index i) {
    if (i >= op.count) return {};
    if (op.order != nullptr) i = static_cast<std::uint32_t>(op.order[i]);
    auto* own = reinterpret_cast<Unit*>(op.taken.data + i * op.taken.stride);
    const Index id = op.ids[i];
    if (id < 0) return {nullptr, op.puts_back ? nullptr : own};
    auto* row = reinterpret_cast<Unit*>(op.row(id));
    if (row == nullptr) return {};
    return op.puts_back ? RowMove{own, row} : RowMove{row, own};
  }
};

/// The unit with this number in a row.
template <class Unit>
__device__ Unit dropped(const TakeRows& op, Unit unit, RandomKey key, int number) {
  if constexpr (sizeof(Unit) >= sizeof(float)) {
    if (op.dtype == DType::float32) {
      constexpr int count = sizeof(Unit) / sizeof(float);
      auto values = std::bit_cast<std::array<float, count>>(unit);
#pragma unroll
      for (int i = 0; i < count; ++i) {
        values[i] = op.dropout.apply(values[i], key, number * count + i);
      }
      return std::bit_cast<Unit>(values);
    }
  }
  constexpr int count = sizeof(Unit) / 2;
  auto values = std::bit_cast<std::array<std::uint16_t, count>>(unit);
#pragma unroll
  for (int i = 0; i < count; ++i) {
    values[i] =
        narrow(op.dropout.apply(widen(values[i], op.dtype), key, number * count + i), op.dtype);
  }
  return std::bit_cast<Unit>(values);
}

// threadIdx.x goes along a row, and each threadIdx.y has a few rows in flight.
template <class Unit, bool Drops>
__global__ __launch_bounds__(copying_threads) void copy_rows(const __grid_constant__ TakeRows op) {
  const Index units = op.row_bytes / Index{sizeof(Unit)};
  Unit padding;
  memset(&padding, static_cast<int>(op.padding), sizeof(Unit));
  const Index step = Index{gridDim.x} * blockDim.y * rows_in_flight;
  for (Index first = (Index{blockIdx.x} * blockDim.y + threadIdx.y) * rows_in_flight;
       first < op.count; first += step) {
    std::array<RowMove<Unit>, rows_in_flight> moves;
#pragma unroll
    for (int k = 0; k < rows_in_flight; ++k) moves[k] = RowMove<Unit>::of(op, first + k);
    for (Index unit = threadIdx.x; unit < units; unit += blockDim.x) {
      std::array<Unit, rows_in_flight> values;
#pragma unroll
      for (int k = 0; k < rows_in_flight; ++k) {
        values[k] = moves[k].from != nullptr ? moves[k].from[unit] : padding;
      }
#pragma unroll
      for (int k = 0; k < rows_in_flight; ++k) {
        if (moves[k].to == nullptr) continue;
        if (Drops) {
          values[k] = dropped(op, values[k], op.dropout.row_key(first + k), static_cast<int>(unit));
        }
        moves[k].to[unit] = values[k];
      }
    }
  }
}

template <class Unit>
void copy_in(Context& context, const TakeRows& op) {
  const auto lanes = static_cast<unsigned>(std::min<std::uint64_t>(
      std::bit_ceil<std::uint64_t>(op.row_bytes / sizeof(Unit)), warp_size));
  const dim3 block(lanes, (op.crosses_link ? copying_threads : 256) / lanes);
  const Index blocks = ceil_div(op.count, rows_in_flight * Index{block.y});
  const auto kernel = op.dropout.rate > 0 ? copy_rows<Unit, true> : copy_rows<Unit, false>;
  kernel<<<op.crosses_link ? std::min(blocks, blocks_across_link) : blocks, block, 0,
           stream(context)>>>(op);
}

}  // namespace

void run(Context& context, Index items, const ListOp& op) {
  std::visit(
      [&](const auto& each) {
        each_item<<<blocks_for(items, item_threads), item_threads, 0, stream(context)>>>(each,
                                                                                         items);
      },
      op);
  check_launch("sampling");
}

void run(Context& context, const TakeRows& op) {
  const auto bits = [](ByteRows rows) { return reinterpret_cast<Index>(rows.data) | rows.stride; };
  const Index all = op.row_bytes | op.cache_stride | bits(op.whole) | bits(op.taken);
  if (all % 16 == 0) {
    copy_in<uint4>(context, op);
  } else if (all % 8 == 0) {
    copy_in<uint2>(context, op);
  } else if (all % 4 == 0) {
    copy_in<unsigned>(context, op);
  } else {
    copy_in<std::uint16_t>(context, op);
  }
  check_launch("taking rows");
}

}  // namespace vicinal::cuda
