#include <array>

#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/reduce/reduce.hpp"

namespace vicinal::cuda {
namespace {

constexpr int block_threads = 512;
constexpr int most_lanes = 8;
constexpr int block_warps = block_threads / warp_size;

using Sums = Pack<columns_per_lane>;

// A reader has `batch` rows in flight for each thread, in the registers that `blocks` leave it.

/// Aligned rows of one type, times as many if `HasFactor`. No branch stands between their loads.
template <DType Type, bool HasFactor>
struct PlainTerms {
  using Columns = VectorColumns<4>;
  static constexpr int batch = 8;
  static constexpr int blocks = HasFactor ? 1 : 2;

  __device__ static Sums load(const Terms& terms, Index row, const Columns& columns) {
    Sums values = columns.load(ConstAnyRow{terms.input.row(row).data, Type});
    if constexpr (HasFactor) {
      const Sums factors = columns.load(ConstAnyRow{terms.factor.row(row).data, Type});
#pragma unroll
      for (int i = 0; i < columns_per_lane; ++i) values[i] *= factors[i];
    }
    return values;
  }
};

template <class ItsColumns>
struct AnyTerms {
  using Columns = ItsColumns;
  static constexpr int batch = 2;
  static constexpr int blocks = 2;

  __device__ static Sums load(const Terms& terms, Index row, const Columns& columns) {
    return terms.load(row, columns);
  }
};

/// The threads along y take turns at the rows.
template <class Reader>
__device__ Sums sum_own_rows(const Terms& terms, const typename Reader::Columns& columns,
                             Index first, Index end) {
  Sums totals{};
  for (first += threadIdx.y; first < end; first += Index{Reader::batch} * blockDim.y) {
    std::array<Sums, Reader::batch> values;
#pragma unroll
    for (int k = 0; k < Reader::batch; ++k) {
      values[k] = Reader::load(terms, std::min(first + Index{k} * blockDim.y, end - 1), columns);
    }
#pragma unroll
    for (int k = 0; k < Reader::batch; ++k) {
      const bool exists = first + Index{k} * blockDim.y < end;
#pragma unroll
      for (int i = 0; i < columns_per_lane; ++i) totals[i] += exists ? values[k][i] : 0;
    }
  }
  return totals;
}

__device__ void add_up_warp(Sums& totals) {
  for (int distance = warp_size / 2; distance >= static_cast<int>(blockDim.x); distance /= 2) {
#pragma unroll
    for (float& total : totals) total += __shfl_xor_sync(whole_warp, total, distance);
  }
}

// A block sums one slab of rows (blockIdx.y) over some columns, four to a lane (threadIdx.x). Each
// warp adds up its sums, and the first adds the warps'.
template <class Reader>
__global__ __launch_bounds__(block_threads, Reader::blocks) void sum_slabs(const Terms terms,
                                                                           const Matrix slabs) {
  __shared__ std::array<Sums, block_warps * most_lanes> of_warps;
  const auto lanes = static_cast<int>(blockDim.x);
  const typename Reader::Columns columns({Index{blockIdx.x} * lanes * columns_per_lane,
                                          static_cast<int>(threadIdx.x), lanes, slabs.columns});
  const Index each = ceil_div(terms.input.rows, slabs.rows);
  const Index end = columns.any() ? std::min(each * (blockIdx.y + 1), terms.input.rows) : 0;
  Sums totals = sum_own_rows<Reader>(terms, columns, each * blockIdx.y, end);
  add_up_warp(totals);
  const auto thread = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  if (thread % warp_size < lanes) of_warps[thread / warp_size * lanes + threadIdx.x] = totals;
  __syncthreads();
  if (thread >= warp_size) return;
  totals = {};
  for (int place = thread; place < block_warps * lanes; place += warp_size) {
#pragma unroll
    for (int i = 0; i < columns_per_lane; ++i) totals[i] += of_warps[place][i];
  }
  add_up_warp(totals);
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
  if (is_float32 && !factor) return sum_slabs<PlainTerms<DType::float32, false>>;
  if (input.dtype == DType::bfloat16 && !factor) {
    return sum_slabs<PlainTerms<DType::bfloat16, false>>;
  }
  if (is_float32 && factor.dtype == input.dtype && factor.rows == input.rows &&
      factor.columns == input.columns) {
    return sum_slabs<PlainTerms<DType::float32, true>>;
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
