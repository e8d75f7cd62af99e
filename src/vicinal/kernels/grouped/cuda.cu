#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/grouped/grouped.hpp"

namespace vicinal::cuda {
namespace {

constexpr int tile = grouped_tile;
constexpr int tile_depth = 16;
constexpr int tile_threads = 256;

// A block makes 64 by 64 values of one segment's result, and each thread 4 by 4 of those. A
// block-diagonal matrix is read as a whole one with zeros, over the depth that the tile's blocks
// span.
template <GroupedForm Form>
__global__ void __launch_bounds__(tile_threads)
    multiply_groups(const GroupedProduct op, const RowSegment* segments, float* partials) {
  constexpr bool sums_rows = Form == GroupedForm::matrices_gradient;
  constexpr bool is_turned = Form == GroupedForm::rows_gradient;
  const RowSegment segment = segments[blockIdx.x];
  const int inputs = static_cast<int>(op.inputs());
  const int in = static_cast<int>(op.block_inputs());
  const int out = static_cast<int>(op.block_outputs());
  const int block_columns = is_turned ? in : out;
  const int columns = static_cast<int>(op.blocks) * block_columns;
  const int rows = sums_rows ? inputs : segment.count;
  const int first_row = static_cast<int>(blockIdx.z) * tile;
  const int first_column = static_cast<int>(blockIdx.y) * tile;
  const int first_block = first_column / block_columns;
  const int end_block = (min(first_column + tile, columns) - 1) / block_columns + 1;
  if (sums_rows && (first_row >= end_block * in || first_row + tile <= first_block * in)) return;
  const int begin = sums_rows ? 0 : first_block * (is_turned ? out : in);
  const int end = sums_rows ? segment.count : end_block * (is_turned ? out : in);

  const auto weight = [&](int input, int output) {
    const int within = output - input / in * out;
    return within >= 0 && within < out ? op.right.row(Index{segment.group} * inputs + input)[within]
                                       : 0;
  };
  __shared__ __align__(16) float left[tile_depth][tile + 4];
  __shared__ __align__(16) float right[tile_depth][tile + 4];
  const int own_row = static_cast<int>(threadIdx.x) / 16 * 4;
  const int own_column = static_cast<int>(threadIdx.x) % 16 * 4;
  float sums[4][4] = {};
  for (int depth = begin; depth < end; depth += tile_depth) {
    for (int i = static_cast<int>(threadIdx.x); i < tile * tile_depth; i += tile_threads) {
      // Neighbouring threads read neighbouring values.
      int k = sums_rows ? i / tile : i % tile_depth;
      const int m = sums_rows ? i % tile : i / tile_depth;
      left[k][m] = depth + k >= end || first_row + m >= rows ? 0
                   : sums_rows ? op.left.row(segment.first + depth + k)[first_row + m]
                               : op.left.row(segment.first + m)[depth + k];
      k = is_turned ? i % tile_depth : i / tile;
      const int n = is_turned ? i / tile_depth : i % tile;
      right[k][n] = depth + k >= end || first_column + n >= columns ? 0
                    : sums_rows ? op.right.row(segment.first + depth + k)[first_column + n]
                    : is_turned ? weight(first_column + n, depth + k)
                                : weight(depth + k, first_column + n);
    }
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
    const int row = first_row + own_row + i / 4;
    const int column = first_column + own_column + i % 4;
    if (row >= rows || column >= columns) continue;
    if (!sums_rows) {
      op.output.row(segment.first + row)[column] = sums[i / 4][i % 4];
    } else if (row / in == column / out) {
      partials[(Index{blockIdx.x} * inputs + row) * out + column % out] = sums[i / 4][i % 4];
    }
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
