#include <array>

#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 512;
constexpr int most_lanes = 8;
constexpr int block_warps = block_threads / warp_size;
/// Of rows in flight for each thread.
constexpr int batch = 8;

using Sums = Pack<columns_per_lane>;

/// Aligned float32 rows, times as many if `HasFactor`. No branch stands between their loads.
template <bool HasFactor>
struct FloatTerms {
  using Columns = VectorColumns<4>;

  __device__ static Sums load(const Terms& terms, Index row, const Columns& columns) {
    Sums values = columns.load(terms.input.row(row).floats());
    if constexpr (HasFactor) {
      const Sums factors = columns.load(terms.factor.row(row).floats());
#pragma unroll
      for (int i = 0; i < columns_per_lane; ++i) values[i] *= factors[i];
    }
    return values;
  }
};

template <class ItsColumns>
struct AnyTerms {
  using Columns = ItsColumns;

  __device__ static Sums load(const Terms& terms, Index row, const Columns& columns) {
    return terms.load(row, columns);
  }
};

// A block sums one slab of rows (blockIdx.y) over some columns, four to a lane (threadIdx.x). The
// threads along y take turns at the rows. Each warp adds up its sums, and the first adds the
// warps'.
template <class Reader>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its loops over columns are unrolled
__global__ __launch_bounds__(block_threads, 1) void sum_slabs(const Terms terms,
                                                              const Matrix slabs) {
  __shared__ std::array<Sums, block_warps * most_lanes> of_warps;
  const auto lanes = static_cast<int>(blockDim.x);
  const typename Reader::Columns columns({Index{blockIdx.x} * lanes * columns_per_lane,
                                          static_cast<int>(threadIdx.x), lanes, slabs.columns});
  const Index each = ceil_div(terms.input.rows, slabs.rows);
  const Index end = columns.any() ? std::min(each * (blockIdx.y + 1), terms.input.rows) : 0;
  Sums totals{};
  for (Index first = each * blockIdx.y + threadIdx.y; first < end;
       first += Index{batch} * blockDim.y) {
    std::array<Sums, batch> values;
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      values[k] = Reader::load(terms, std::min(first + Index{k} * blockDim.y, end - 1), columns);
    }
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      const bool exists = first + Index{k} * blockDim.y < end;
#pragma unroll
      for (int i = 0; i < columns_per_lane; ++i) totals[i] += exists ? values[k][i] : 0;
    }
  }
  const auto add_up_warp = [&] {
    for (int distance = warp_size / 2; distance >= lanes; distance /= 2) {
#pragma unroll
      for (float& total : totals) total += __shfl_xor_sync(whole_warp, total, distance);
    }
  };
  add_up_warp();
  const auto thread = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  if (thread % warp_size < lanes) of_warps[thread / warp_size * lanes + threadIdx.x] = totals;
  __syncthreads();
  if (thread >= warp_size) return;
  totals = {};
  for (int place = thread; place < block_warps * lanes; place += warp_size) {
#pragma unroll
    for (int i = 0; i < columns_per_lane; ++i) totals[i] += of_warps[place][i];
  }
  add_up_warp();
  if (threadIdx.y != 0) return;
#pragma unroll
  for (int i = 0; i < columns_per_lane; ++i) {
    if (columns.index(i) < slabs.columns) slabs.row(blockIdx.y)[columns.index(i)] = totals[i];
  }
}

auto kernel_for(const Terms& terms) {
  const auto& [input, factor] = terms;
  if (!input.aligned || !factor.aligned) return sum_slabs<AnyTerms<SpreadColumns>>;
  const bool is_float32 = input.dtype == DType::float32;
  if (is_float32 && !factor) return sum_slabs<FloatTerms<false>>;
  if (is_float32 && factor.dtype == input.dtype && factor.rows == input.rows &&
      factor.columns == input.columns) {
    return sum_slabs<FloatTerms<true>>;
  }
  return sum_slabs<AnyTerms<VectorColumns<4>>>;
}

void launch(Context& context, const Terms& terms, Matrix slabs) {
  // One slab has only its columns to spread over the GPU.
  const bool is_cramped = slabs.rows == 1 && slabs.columns <= 1024;
  const int lanes = std::min(is_cramped ? 2 : most_lanes, lanes_for(slabs.columns, 1));
  const dim3 grid(blocks_for(slabs.columns, Index{lanes} * columns_per_lane),
                  static_cast<unsigned>(slabs.rows));
  kernel_for(terms)<<<grid, dim3(lanes, block_threads / lanes), 0, stream(context)>>>(terms, slabs);
  check_launch("column sum");
}

}  // namespace

void run(Context& context, const ColumnSum& op, Matrix slabs) {
  const Matrix output{op.output, 1, slabs.columns, slabs.columns};
  if (slabs.rows <= 8) return launch(context, op.terms, output);
  launch(context, op.terms, slabs);
  launch(context, {slabs}, output);
}

}  // namespace vicinal::cuda
