// Bits are exact in bfloat16, and a float32 is the sum of three of them, so the products lose
// nothing.
#include <cuda_pipeline_primitives.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/ops/aggregate/dense_gather.hpp"
#include "vicinal/ops/aggregate/wgmma.cuh"
#include "vicinal/ops/columns.cuh"

namespace vicinal::cuda {
namespace {

constexpr int panel_threads = 2 * DenseBlock::rows;
constexpr int stages = 4;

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
    std::array<std::array<std::array<std::byte, DenseBlock::columns * wgmma::row_bytes>, tiles>,
               stages>
        values;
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
/// does not name.
__device__ __noinline__ float sum_plainly(const BlockProduct& op, Panel panel, int row,
                                          Index column) {
  float total = 0;
  for (int i = 0; i < panel.blocks * DenseBlock::columns && !isnan(total); ++i) {
    const DenseBlock& block = op.blocks[panel.first_block + i / DenseBlock::columns];
    if (!block.has(row, i % DenseBlock::columns)) continue;
    const NodeId source = block.sources[i % DenseBlock::columns];
    total += op.scales.of_column(source) * op.input.row(source)[column];
  }
  return total;
}

/// One thread's part in a panel's product with a slice.
template <class Shape>
class PanelProduct {
 public:
  __device__ PanelProduct(const BlockProduct& op, int slices, typename Shape::Memory& memory)
      : op_(&op),
        memory_(&memory),
        panel_(op.panels[blockIdx.x / slices]),
        blocks_(op.blocks + panel_.first_block),
        slice_(static_cast<int>(blockIdx.x % slices)),
        stride_(slices * Shape::bytes),
        values_(reinterpret_cast<const std::byte*>(op.split) + Index{slice_} * Shape::bytes) {}

  __device__ void multiply() {
    for (int i = 0; i < stages - 1; ++i) fetch(i, blocks_ + i);
    for (int i = 0; i < panel_.blocks; ++i) {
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

  /// A thread has two neighbouring columns out of each eight, in two rows.
  __device__ void store() const {
    const auto thread = static_cast<int>(threadIdx.x);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int place = thread / warp_size * 16 + half * 8 + thread % warp_size / 4;
      if (Index{panel_.first_place} + place >= op_->totals.rows) continue;
      const NodeId row = op_->order[panel_.first_place + place];
      const float scale = op_->scales.of_row(row);
#pragma unroll
      for (int i = 0; i < Shape::columns / 4; ++i) {
        const int column = slice_ * Shape::columns + i / 2 * 8 + thread % 4 * 2 + i % 2;
        if (column >= op_->totals.columns) continue;
        const float total = joined(i / 2 * 4 + half * 2 + i % 2) / 2;
        op_->totals.row(row)[column] =
            scale * (isfinite(total) ? total : sum_plainly(*op_, panel_, place, column));
      }
    }
  }

 private:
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
      if (!exists || 16 * piece >= Shape::bytes) break;
      const std::byte* from = values_ + Index{list->sources[row]} * stride_ + 16 * piece;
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
  int stride_;
  const std::byte* values_;
  /// Tensor cores cut their sums off, and do not round. The first parts have so few bits that
  /// theirs are mostly exact, as long as the others are kept apart.
  std::array<typename Shape::Totals, (Shape::tiles > 1 ? 2 : 1)> totals_{};
};

// A block of threads to each slice of each panel, and four warps to 64 of its rows. The sources'
// values pass through a ring in shared memory, while the tensor cores work on those before.
template <class Shape>
__global__ __launch_bounds__(panel_threads, Shape::tiles > 1 ? 2 : 3) void multiply_panels(
    const __grid_constant__ BlockProduct op, int slices) {
  extern __shared__ std::byte panel_bytes[];
  std::byte* aligned = panel_bytes + -__cvta_generic_to_shared(panel_bytes) % wgmma::alignment;
  PanelProduct<Shape> product(op, slices, *reinterpret_cast<typename Shape::Memory*>(aligned));
  product.multiply();
  product.store();
}

template <class Shape>
void launch(Context& context, const BlockProduct& op) {
  const auto slices = static_cast<int>(ceil_div(op.input.columns, Shape::columns));
  constexpr int threads = 256;
  split_values<Shape><<<blocks_for(op.input.rows * slices * Shape::columns / 4, threads), threads,
                        0, stream(context)>>>(op, slices);
  constexpr int bytes = sizeof(typename Shape::Memory) + wgmma::alignment;
  check(cudaFuncSetAttribute(multiply_panels<Shape>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             bytes),
        "reserving shared memory");
  multiply_panels<Shape>
      <<<blocks_for(op.panel_count * slices, 1), panel_threads, bytes, stream(context)>>>(op,
                                                                                          slices);
  check_launch("multiplying dense blocks");
}

template <int Columns>
void launch_slices(Context& context, const BlockProduct& op) {
  if (!is_narrow(op.input.dtype)) return launch<SliceShape<Columns, 3>>(context, op);
  // Two parts hold a float16 exactly, and a scaled value far more closely than its result will.
  if (op.input.dtype == DType::float16 || op.scales.columns != nullptr) {
    return launch<SliceShape<Columns, 2>>(context, op);
  }
  launch<SliceShape<Columns, 1>>(context, op);
}

}  // namespace

bool multiplies_blocks(const Context& context) {
  int generation = 0;
  check(cudaDeviceGetAttribute(&generation, cudaDevAttrComputeCapabilityMajor,
                               context.device().index),
        "reading the GPU's properties");
  return generation == 9;
}

void run(Context& context, const BlockProduct& product) {
  if (BlockProduct::slice_for(product.input.columns) == 16)
    return launch_slices<16>(context, product);
  launch_slices<64>(context, product);
}

}  // namespace vicinal::cuda
