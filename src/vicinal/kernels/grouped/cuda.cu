#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/grouped/grouped.hpp"

namespace vicinal::cuda {
namespace {

constexpr int tile = grouped_tile;
constexpr int tile_depth = 16;
constexpr int tile_threads = 256;

/// One segment's product as result = left right, whatever its form. A block-diagonal matrix is read
/// as a whole one with zeros.
template <GroupedForm Form>
struct SegmentFactors {
  static constexpr bool sums_rows = Form == GroupedForm::matrices_gradient;
  static constexpr bool is_turned = Form == GroupedForm::rows_gradient;

  const GroupedProduct& op;
  RowSegment segment;
  int inputs = static_cast<int>(op.inputs());
  int in = static_cast<int>(op.block_inputs());
  int out = static_cast<int>(op.block_outputs());
  int block_columns = is_turned ? in : out;
  int block_depth = is_turned ? out : in;
  int rows = sums_rows ? inputs : segment.count;
  int columns = static_cast<int>(op.blocks) * block_columns;

  __device__ float left(int row, int k) const {
    if (row >= rows) return 0;
    return sums_rows ? op.left.row(segment.first + k)[row] : op.left.row(segment.first + row)[k];
  }

  __device__ float right(int k, int column) const {
    if (column >= columns) return 0;
    if (sums_rows) return op.right.row(segment.first + k)[column];
    const int input = is_turned ? column : k;
    const int within = (is_turned ? k : column) - input / in * out;
    return within >= 0 && within < out ? op.right.row(Index{segment.group} * inputs + input)[within]
                                       : 0;
  }

  __device__ void store(int row, int column, float sum, float* partials) const {
    if (row >= rows || column >= columns) return;
    if (!sums_rows) {
      op.output.row(segment.first + row)[column] = sum;
    } else if (row / in == column / out) {
      partials[(Index{blockIdx.x} * inputs + row) * out + column % out] = sum;
    }
  }
};

using FactorTile = float[tile_depth][tile + 4];

/// Of `read(k, place)`, up to the depth `end`. Neighbouring threads read neighbouring values, which
/// lie along the depth or across it.
template <bool IsAlongDepth, class Read>
__device__ void load_tile(FactorTile& to, int depth, int end, const Read& read) {
  for (int i = static_cast<int>(threadIdx.x); i < tile * tile_depth; i += tile_threads) {
    const int k = IsAlongDepth ? i % tile_depth : i / tile;
    const int place = IsAlongDepth ? i / tile_depth : i % tile;
    to[k][place] = depth + k < end ? read(depth + k, place) : 0;
  }
}

// A block makes 64 by 64 values of one segment's result, and each thread 4 by 4 of those, over the
// depth that the tile's diagonal blocks span.
template <GroupedForm Form>
__global__ void __launch_bounds__(tile_threads)
    multiply_groups(const GroupedProduct op, const RowSegment* segments, float* partials) {
  using Factors = SegmentFactors<Form>;
  const Factors factors{op, segments[blockIdx.x]};
  const int first_row = static_cast<int>(blockIdx.z) * tile;
  const int first_column = static_cast<int>(blockIdx.y) * tile;
  const int last_column = min(first_column + tile, factors.columns) - 1;
  int begin = first_column / factors.block_columns * factors.block_depth;
  int end = (last_column / factors.block_columns + 1) * factors.block_depth;
  if (Factors::sums_rows) {
    if (first_row >= end || first_row + tile <= begin) return;
    begin = 0;
    end = factors.segment.count;
  }

  __shared__ __align__(16) FactorTile left;
  __shared__ __align__(16) FactorTile right;
  const int own_row = static_cast<int>(threadIdx.x) / 16 * 4;
  const int own_column = static_cast<int>(threadIdx.x) % 16 * 4;
  float sums[4][4] = {};
  for (int depth = begin; depth < end; depth += tile_depth) {
    load_tile<!Factors::sums_rows>(left, depth, end,
                                   [&](int k, int m) { return factors.left(first_row + m, k); });
    load_tile<Factors::is_turned>(right, depth, end,
                                  [&](int k, int n) { return factors.right(k, first_column + n); });
    __syncthreads();
#pragma unroll
    for (int k = 0; k < tile_depth; ++k) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        sums[i / 4][i % 4] += left[k][own_row + i / 4] * right[k][own_column + i % 4];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    factors.store(first_row + own_row + i / 4, first_column + own_column + i % 4,
                  sums[i / 4][i % 4], partials);
  }
}

__global__ void add_segments(const SegmentSums op) {
  const Index place = Index{blockIdx.x} * tile_threads + threadIdx.x;
  if (place < op.output.rows * op.output.columns) {
    op.apply(place / op.output.columns, place % op.output.columns);
  }
}

}  // namespace

void run(Context& context, const GroupedProduct& op, std::span<const RowSegment> segments,
         float* partials) {
  const bool sums_rows = op.form == GroupedForm::matrices_gradient;
  const dim3 grid(segments.size(),
                  blocks_for(sums_rows ? op.right.columns : op.output.columns, tile),
                  sums_rows ? blocks_for(op.inputs(), tile) : 1);
  const auto kernel = sums_rows ? multiply_groups<GroupedForm::matrices_gradient>
                      : op.form == GroupedForm::product
                          ? multiply_groups<GroupedForm::product>
                          : multiply_groups<GroupedForm::rows_gradient>;
  kernel<<<grid, tile_threads, 0, stream(context)>>>(op, segments.data(), partials);
  check_launch("a grouped product");
}

void run(Context& context, const SegmentSums& op) {
  add_segments<<<blocks_for(op.output.rows * op.output.columns, tile_threads), tile_threads, 0,
                 stream(context)>>>(op);
  check_launch("summing a grouped product");
}

}  // namespace vicinal::cuda
