// Bits are exact in bfloat16, and a float32 is the sum of three of them, so the products lose
// nothing. A weight keeps 16 bits in two, which is twice what its bfloat16 result will.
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
template <int Columns, int Parts, bool IsWeighted = false>
struct SliceShape {
  static constexpr bool is_weighted = IsWeighted;
  static constexpr int columns = Columns;
  static constexpr int parts = Parts;
  static constexpr int bytes = 2 * Columns * Parts;
  /// Of operand B. A narrow slice has all its parts in one.
  static constexpr int tiles = (bytes + wgmma::row_bytes - 1) / wgmma::row_bytes;
  using Totals = std::array<float, bytes == 32 ? 8 : 32>;
  /// As many as leave the products the registers to overlap.
  static constexpr int blocks_per_processor = tiles > 1 || (IsWeighted && bytes > 32) ? 2 : 3;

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

/// Calls `visit(source, weight)` for the entries of the row at this place in the panel.
template <class Visit>
__device__ void for_entries(const BlockProduct& op, Panel panel, int place, const Visit& visit) {
  const WeightPair* pair = op.weights;
  if (pair != nullptr) pair += op.first_pairs[(panel.first_place + place) / DenseBlock::strip_rows];
  for (int i = 0; i < panel.blocks; ++i) {
    const DenseBlock& block = op.blocks[panel.first_block + i];
    block.for_pairs(place / DenseBlock::strip_rows, [&](int row, int column) {
      for (int k = 0; row == place && k < 2; ++k) {
        if (!block.has(row, column + k)) continue;
        const NodeId source = block.sources[column + k];
        visit(source, pair == nullptr ? op.scales.of_column(source)
                                      : from_bfloat16(pair->high[k]) + from_bfloat16(pair->low[k]));
      }
      if (pair != nullptr) ++pair;
    });
  }
}

/// Zero times infinity is NaN, so a total that is not finite may owe that to a source which its row
/// does not name. The threads of a block sum those again, along their edges alone.
__device__ __noinline__ void mend(const BlockProduct& op, Panel panel, int first, int columns) {
  const int place = static_cast<int>(threadIdx.x) / 2;
  if (Index{panel.first_place} + place >= op.totals.rows) return;
  const NodeId row = op.order[panel.first_place + place];
  float* totals = op.totals.row(row);
  std::uint64_t wrong = 0;
  for (int i = static_cast<int>(threadIdx.x) % 2; i < columns; i += 2) {
    if (first + i >= op.totals.columns || isfinite(totals[first + i])) continue;
    wrong |= std::uint64_t{1} << i;
    totals[first + i] = 0;
  }
  const auto for_wrong = [&](const auto& visit) {
    for (std::uint64_t left = wrong; left != 0; left &= left - 1)
      visit(first + std::countr_zero(left));
  };
  if (wrong == 0) return;
  for_entries(op, panel, place, [&](NodeId source, float weight) {
    for_wrong([&](int column) { totals[column] += weight * op.input.row(source)[column]; });
  });
  for_wrong([&](int column) { totals[column] *= op.scales.of_row(row); });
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
    if constexpr (Shape::is_weighted) {
      weights_ =
          op.weights +
          op.first_pairs[panel_.first_place / DenseBlock::strip_rows + threadIdx.x / warp_size];
    }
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
  /// A thread's registers: twos for its bits, or the two parts of its weights.
  using OperandA = std::array<std::array<std::uint32_t, 16>, Shape::is_weighted ? 2 : 1>;

  __device__ void multiply(int begin, int end) {
    for (int i = begin; i < end; ++i) {
      __pipeline_wait_prior(stages - 2);
      wgmma::publish();
      __syncthreads();
      const DenseBlock& list = memory_->lists[i % stages];
      const OperandA factors = operand_of(list.bits[threadIdx.x]);
      const std::uint64_t first = wgmma::describe(&memory_->values[i % stages]);
      wgmma::begin();
#pragma unroll
      for (int step = 0; step < 4 * Shape::tiles; ++step) {
        const int tile = step % Shape::tiles;
        const int source = step / Shape::tiles * 16;
#pragma unroll
        for (const auto& part : factors) {
          wgmma::add(totals_[tile > 0 ? 1 : 0], &part[source / 4],
                     first + (tile * DenseBlock::columns + source) * wgmma::row_bytes / 16);
        }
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
          const float sum = joined(eight * 4 + half * 2 + i) / (Shape::is_weighted ? 1 : 2);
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
  __device__ static OperandA operand_of(std::uint32_t bits)
    requires(!Shape::is_weighted)
  {
    OperandA twos{};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      twos[0][i] = (i < 15 ? bits << (14 - i) : bits >> 1) & 0x40004000;
      wgmma::pin(twos[0][i]);
    }
    return twos;
  }

  /// A warp reads its strip's pairs front to back, and a thread's follow those of the threads
  /// before.
  __device__ OperandA operand_of(std::uint32_t bits)
    requires Shape::is_weighted
  {
    const std::uint32_t pairs = DenseBlock::pairs_of(bits);
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    int end = __popc(pairs);
#pragma unroll
    for (int step = 1; step < warp_size; step *= 2) {
      const int before = __shfl_up_sync(~0U, end, step);
      if (lane >= step) end += before;
    }
    const auto* all = reinterpret_cast<const uint2*>(weights_);
    int next = end - __popc(pairs);
    OperandA parts{};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if ((pairs >> i & 1) == 0) continue;
      const uint2 pair = __ldg(all + next++);
      parts[0][i] = pair.x;
      parts[1][i] = pair.y;
    }
    weights_ += __shfl_sync(~0U, end, warp_size - 1);
    // The next blocks' are wanted as soon as their bits are known. A prefetch cannot fault.
    if (lane < 16) asm volatile("prefetch.global.L2 [%0];" ::"l"(weights_ + 16 * lane));
    for (auto& part : parts) {
      for (std::uint32_t& pair : part) wgmma::pin(pair);
    }
    return parts;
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
  const WeightPair* weights_ = nullptr;  ///< the warp's next
  ConstAnyMatrix parts_;                 ///< of the slice
  /// The first parts have so few bits that their sums are mostly exact, if the others are kept
  /// apart.
  std::array<typename Shape::Totals, (Shape::tiles > 1 ? 2 : 1)> totals_{};
};

// A block of threads to each slice of each panel, and four warps to 64 of its rows. The sources'
// values pass through a ring in shared memory, while the tensor cores work on those before.
template <class Shape>
__global__ __launch_bounds__(panel_threads, Shape::blocks_per_processor) void multiply_panels(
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
  if (op.weights != nullptr) return launch<SliceShape<Columns, 1, true>>(context, op);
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
