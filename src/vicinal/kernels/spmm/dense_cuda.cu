// Bits are exact in bfloat16, and a float32 is the sum of three of them, so the products lose
// nothing.
#include <cuda_pipeline_primitives.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/spmm/blocked.hpp"
#include "vicinal/kernels/wgmma.cuh"

namespace vicinal::cuda {
namespace {

constexpr int panel_threads = 2 * DenseBlock::rows;
constexpr int stages = 4;
/// Tensor cores cut their sums off, and do not round. So a float32 sum starts anew after
/// this many blocks.
constexpr int stretch_blocks = 64;

/// The split values lie as [row][slice][part][column].
template <int Columns, int Parts>
struct SliceShape {
  static constexpr int columns = Columns;
  static constexpr int parts = Parts;
  static constexpr int bytes = 2 * Columns * Parts;
  /// Of operand B. A narrow slice has all its parts in one.
  static constexpr int tiles = (bytes + wgmma::row_bytes - 1) / wgmma::row_bytes;
  using Totals = std::array<float, bytes == 32 ? 8 : 32>;

  struct alignas(wgmma::alignment) Memory {
    using Tile = std::array<std::byte, std::size_t{DenseBlock::columns} * wgmma::row_bytes>;
    std::array<std::array<Tile, tiles>, stages> values;
    /// A block's bits, and the sources of the block to fetch while they are used.
    std::array<DenseBlock, stages> lists;
  };
};

// A thread to four values.
template <class Shape>
__global__ void split_values(const BlockProduct op, int slices) {
  const int fours = slices * Shape::columns / 4;
  const Index item = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const Index row = item / fours;
  if (row >= op.input.rows) return;
  const auto four = static_cast<int>(item % fours);
  const VectorColumns<4> columns({0, four, fours, op.input.columns});
  Pack<4> values{};
  if (op.input.aligned && columns.any()) values = columns.load(op.input.row(row));
  const float scale = op.scales.of_column(row);
  for (int i = 0; i < 4; ++i) {
    const bool exists = columns.index(i) < op.input.columns;
    if (exists && !op.input.aligned) values[i] = op.input.row(row)[columns.index(i)];
    values[i] = exists ? scale * values[i] : 0;
  }
  std::uint16_t* to =
      op.split + 4 * item / Shape::columns * (Shape::bytes / 2) + 4 * four % Shape::columns;
  for (int part = 0; part < Shape::parts; ++part, to += Shape::columns) {
    const auto halves = Halves<4>::of(values, DType::bfloat16);
    *reinterpret_cast<Halves<4>*>(to) = halves;
    const Pack<4> taken = halves.widened(DType::bfloat16);
    for (int i = 0; i < 4; ++i) values[i] -= taken[i];
  }
}

/// Zero times infinity is NaN, so a total that is not finite may owe that to a source which its row
/// does not name. The threads of a block sum those again, along their edges alone.
__device__ __noinline__ void mend(const BlockProduct& op, Panel panel, int first, int columns) {
  const int place = static_cast<int>(threadIdx.x) / 2;
  if (Index{panel.first_place} + place >= op.totals.rows) return;
  const NodeId row = op.order[panel.first_place + place];
  for (int column = first + static_cast<int>(threadIdx.x) % 2; column < first + columns;
       column += 2) {
    if (column >= op.totals.columns || isfinite(op.totals.row(row)[column])) continue;
    float total = 0;
    for (int i = 0; i < panel.blocks * DenseBlock::columns && !isnan(total); ++i) {
      const DenseBlock& block = op.blocks[panel.first_block + i / DenseBlock::columns];
      if (!block.has(place, i % DenseBlock::columns)) continue;
      const NodeId source = block.sources[i % DenseBlock::columns];
      total += op.scales.of_column(source) * op.input.row(source)[column];
    }
    op.totals.row(row)[column] = op.scales.of_row(row) * total;
  }
}

/// One thread's part in a panel's product with a slice.
template <class Shape>
class PanelProduct {
 public:
  __device__ PanelProduct(const BlockProduct& op, ConstAnyMatrix parts, int slices,
                          typename Shape::Memory& memory)
      : op_(&op),
        memory_(&memory),
        panel_(op.panels[blockIdx.x / slices]),
        blocks_(op.blocks + panel_.first_block),
        slice_(static_cast<int>(blockIdx.x % slices)),
        parts_(parts) {
    parts_.data += Index{slice_} * Shape::bytes;
    parts_.columns = std::min<Index>(parts.columns - slice_ * Shape::bytes / 2, Shape::bytes / 2);
  }

  __device__ void run() {
    for (int i = 0; i < stages - 1; ++i) fetch(i, blocks_ + i);
    bool are_finite = true;
    for (int begin = 0;; begin += stretch_blocks) {
      const bool is_last = Shape::parts < 3 || panel_.blocks - begin <= stretch_blocks;
      totals_ = {};
      multiply(begin, is_last ? panel_.blocks : begin + stretch_blocks);
      are_finite &= store(begin > 0);
      if (is_last) break;
    }
    if (__syncthreads_and(are_finite ? 1 : 0) == 0) {
      mend(*op_, panel_, slice_ * Shape::columns, Shape::columns);
    }
  }

 private:
  __device__ void multiply(int begin, int end) {
    for (int i = begin; i < end; ++i) {
      __pipeline_wait_prior(stages - 2);
      wgmma::publish();
      __syncthreads();
      const DenseBlock& list = memory_->lists[i % stages];
      std::array<std::uint32_t, 16> twos = twos_of(list.bits[threadIdx.x]);
      const std::uint64_t first = wgmma::describe(&memory_->values[i % stages]);
      wgmma::begin();
#pragma unroll
      for (int step = 0; step < 4 * Shape::tiles; ++step) {
        const int tile = step % Shape::tiles;
        const int source = step / Shape::tiles * 16;
        wgmma::add(totals_[tile > 0 ? 1 : 0], &twos[source / 4],
                   first + (tile * DenseBlock::columns + source) * wgmma::row_bytes / 16);
      }
      wgmma::commit();
      fetch(i + stages - 1, &list);
      wgmma::await();
      for (auto& totals : totals_) {
        for (float& total : totals) wgmma::pin(total);
      }
    }
  }

  /// A thread has two neighbouring columns out of each eight, in two rows. It tells whether their
  /// totals are finite.
  __device__ bool store(bool adds) const {
    bool are_finite = true;
    const auto thread = static_cast<int>(threadIdx.x);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int place = thread / warp_size * 16 + half * 8 + thread % warp_size / 4;
      if (Index{panel_.first_place} + place >= op_->totals.rows) continue;
      const NodeId row = op_->order[panel_.first_place + place];
      const float scale = op_->scales.of_row(row);
#pragma unroll
      for (int eight = 0; eight < Shape::columns / 8; ++eight) {
        const int column = slice_ * Shape::columns + eight * 8 + thread % 4 * 2;
        float* to = op_->totals.row(row) + column;
        const auto total = [&](int i) {
          const float sum = joined(eight * 4 + half * 2 + i) / 2;
          are_finite &= isfinite(sum);
          return scale * sum + (adds ? to[i] : 0);
        };
        if (op_->totals.aligned && column + 1 < op_->totals.columns) {
          *reinterpret_cast<float2*>(to) = {total(0), total(1)};
          continue;
        }
        if (column < op_->totals.columns) to[0] = total(0);
        if (column + 1 < op_->totals.columns) to[1] = total(1);
      }
    }
    return are_finite;
  }

  /// Two is the one ordinary number that has a single bit set, so this takes a shift and a mask.
  __device__ static std::array<std::uint32_t, 16> twos_of(std::uint32_t bits) {
    std::array<std::uint32_t, 16> twos{};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      twos[i] = (i < 15 ? bits << (14 - i) : bits >> 1) & 0x40004000;
      wgmma::pin(twos[i]);
    }
    return twos;
  }

  /// Eight threads bring a source's row of each tile.
  __device__ void fetch(int number, const DenseBlock* list) {
    const auto thread = static_cast<int>(threadIdx.x);
    const int piece = thread % 8;
    const bool exists = number < panel_.blocks;
#pragma unroll
    for (int row = thread / 8; row < DenseBlock::columns; row += panel_threads / 8) {
      if (!exists || Index{8} * piece >= parts_.columns) break;
      const std::byte* from = parts_.row(list->sources[row]).data + Index{16} * piece;
      for (int tile = 0; tile < Shape::tiles; ++tile, from += wgmma::row_bytes) {
        __pipeline_memcpy_async(
            &memory_->values[number % stages][tile][wgmma::place_of(row, piece)], from, 16);
      }
    }
    const int listed = number + (thread < sizeof(list->sources) / 16 ? stages - 1 : 0);
    if (thread < sizeof(DenseBlock) / 16 && listed < panel_.blocks) {
      __pipeline_memcpy_async(reinterpret_cast<uint4*>(&memory_->lists[number % stages]) + thread,
                              reinterpret_cast<const uint4*>(blocks_ + listed) + thread, 16);
    }
    __pipeline_commit();
  }

  __device__ float joined(int i) const {
    if (Shape::tiles > 1) return totals_[0][i] + totals_[1][i];
    float total = 0;
    for (int part = Shape::parts - 1; part >= 0; --part) total += totals_[0][i + 8 * part];
    return total;
  }

  const BlockProduct* op_;
  typename Shape::Memory* memory_;
  Panel panel_;
  const DenseBlock* blocks_;
  int slice_;
  ConstAnyMatrix parts_;  ///< of the slice
  /// The first parts have so few bits that their sums are mostly exact, if the others are kept
  /// apart.
  std::array<typename Shape::Totals, (Shape::tiles > 1 ? 2 : 1)> totals_{};
};

// A block of threads to each slice of each panel, and four warps to 64 of its rows. The sources'
// values pass through a ring in shared memory, while the tensor cores work on those before.
template <class Shape>
__global__ __launch_bounds__(panel_threads, Shape::tiles > 1 ? 2 : 3) void multiply_panels(
    const __grid_constant__ BlockProduct op, const ConstAnyMatrix parts, int slices) {
  PanelProduct<Shape> product(op, parts, slices,
                              *reinterpret_cast<typename Shape::Memory*>(wgmma::shared_memory()));
  product.run();
}

template <class Shape>
void launch(Context& context, const BlockProduct& op) {
  const auto slices = static_cast<int>(ceil_div(op.input.columns, Shape::columns));
  ConstAnyMatrix parts = op.input;
  if (Shape::parts > 1 || !op.input.aligned) {
    constexpr int threads = 256;
    const unsigned blocks = blocks_for(op.input.rows * slices * Shape::columns / 4, threads);
    split_values<Shape><<<blocks, threads, 0, stream(context)>>>(op, slices);
    parts.data = reinterpret_cast<const std::byte*>(op.split);
    parts.stride_bytes = Index{slices} * Shape::bytes;
    parts.columns = parts.stride_bytes / 2;
  }
  const auto kernel = multiply_panels<Shape>;
  constexpr int bytes = sizeof(typename Shape::Memory) + wgmma::alignment;
  wgmma::reserve_shared_memory(kernel, bytes);
  const unsigned blocks = blocks_for(op.panel_count * slices, 1);
  kernel<<<blocks, panel_threads, bytes, stream(context)>>>(op, parts, slices);
  check_launch("multiplying dense blocks");
}

template <int Columns>
void launch_slices(Context& context, const BlockProduct& op) {
  if (!is_16_bit(op.input.dtype)) return launch<SliceShape<Columns, 3>>(context, op);
  // Two parts hold a float16 exactly, and a scaled value far more closely than its result will.
  if (op.input.dtype == DType::float16 || op.scales.columns != nullptr) {
    return launch<SliceShape<Columns, 2>>(context, op);
  }
  launch<SliceShape<Columns, 1>>(context, op);
}

}  // namespace

void run(Context& context, const BlockProduct& product) {
  if (BlockProduct::slice_for(product.input.columns) == 16) {
    return launch_slices<16>(context, product);
  }
  launch_slices<64>(context, product);
}

}  // namespace vicinal::cuda
