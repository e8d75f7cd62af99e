#include <algorithm>

#include "vicinal/core/cuda.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/loss/in_registers.cuh"
#include "vicinal/kernels/spmm/local.hpp"

namespace vicinal::cuda {
namespace {

constexpr int most_threads = 1024;
constexpr Index most_slices = 65535;
constexpr Index widest_row_bytes = (Index{1} << 32) - 1;

/// Reads from a stream of indices or weights. L2 fetches the whole line, which the next reads want.
__device__ NodeId read_ahead(const NodeId* address) {
  NodeId value = 0;
  asm("ld.global.nc.L2::128B.s32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

__device__ float read_ahead(const float* address) {
  return __int_as_float(read_ahead(reinterpret_cast<const NodeId*>(address)));
}

/// `Size` consecutive entries' indices or weights. `Holders` lanes of a group read them together.
template <class T, int Size, int Holders>
class Batch {
 public:
  /// Of the entries from `first` on, only `remaining` exist.
  __device__ void read(const T* first, int remaining) {
#pragma unroll
    for (int i = 0; i < Size / Holders; ++i) {
      const int entry = i * Holders + static_cast<int>(threadIdx.x % Holders);
      if (entry < remaining) held_[i] = read_ahead(first + entry);
    }
  }

  /// All lanes of the warp must call this together.
  __device__ T operator[](int entry) const {
    return __shfl_sync(whole_warp, held_[entry / Holders], entry % Holders, Holders);
  }

 private:
  std::array<T, Size / Holders> held_{};
};

/// A lane's first column in any row, found with one 32 by 32 to 64-bit multiply-add.
class LaneRows {
 public:
  __device__ LaneRows(const ConstAnyMatrix& matrix, Index column)
      : base_(matrix.row(0).from(column).data),
        stride_(static_cast<unsigned>(matrix.stride_bytes)) {
    asm("" : "+l"(base_));  // or the compiler adds the column again for every row
    __builtin_assume(__isGlobal(base_));
  }

  __device__ const std::byte* operator[](NodeId row) const {
    return base_ + std::uint64_t{static_cast<unsigned>(row)} * stride_;
  }

 private:
  const std::byte* base_;
  unsigned stride_;
};

// A reader fetches a lane's columns of a row, and turns them into floats once they are used.

/// Aligned float32, 16 bytes to a lane.
struct FloatReader {
  using Columns = VectorColumns<4>;
  using Raw = float4;

  __device__ static Raw fetch(const Columns& /*columns*/, ConstAnyRow first) {
    return *reinterpret_cast<const float4*>(first.data);
  }
  __device__ static Pack<4> widened(const Raw& raw, DType /*dtype*/) {
    return {raw.x, raw.y, raw.z, raw.w};
  }
};

/// Aligned 16-bit values, also 16 bytes to a lane.
struct HalfReader {
  using Columns = VectorColumns<8>;
  using Raw = uint4;

  __device__ static Raw fetch(const Columns& /*columns*/, ConstAnyRow first) {
    return *reinterpret_cast<const uint4*>(first.data);
  }
  __device__ static Pack<8> widened(const Raw& raw, DType dtype) {
    return Halves<8>{{raw.x, raw.y, raw.z, raw.w}}.widened(dtype);
  }
};

/// Any matrix.
struct SpreadReader {
  using Columns = SpreadColumns;
  using Raw = Pack<4>;

  __device__ static Raw fetch(const Columns& columns, ConstAnyRow first) {
    return columns.load(first.from(-columns.index(0)));
  }
  __device__ static Pack<4> widened(const Raw& raw, DType /*dtype*/) { return raw; }
};

/// One lane's way through a chunk. It has a batch of rows in flight while the next batch's indices
/// are on their way.
template <class Reducer, class Reader, int Holders, bool Weighted>
class ChunkReducer {
 public:
  using Columns = typename Reader::Columns;
  static constexpr int count = Columns::count;
  static constexpr int size = 8;

  __device__ ChunkReducer(const Spmm& spmm, const Traversal& traversal, const Chunk& chunk,
                          Columns columns)
      : columns_(columns),
        inputs_(spmm.input, columns.index(0)),
        dtype_(spmm.input.dtype),
        indices_(traversal.indices + chunk.first()),
        weights_(spmm.weights + chunk.first()),
        remaining_(chunk.length()),
        sign_(spmm.sign) {
#pragma unroll
    for (float& total : totals_) total = Reducer::identity;
    read_next();
  }

  /// All lanes of the warp must call this together.
  __device__ Pack<count> reduce() {
    while (__all_sync(whole_warp, remaining_ >= size)) take_batch<true>();
    while (__any_sync(whole_warp, remaining_ > 0)) take_batch<false>();
    return totals_;
  }

 private:
  using Rows = std::array<typename Reader::Raw, size>;
  static constexpr int holders = Holders < size ? Holders : size;

  __device__ void read_next() {
    sources_.read(indices_, remaining_);
    if (Weighted) next_weights_.read(weights_, remaining_);
  }

  template <bool Full>
  __device__ void take_batch() {
    Rows inputs{};
#pragma unroll
    for (int e = 0; e < size; ++e) {
      const NodeId source = sources_[e];
      if (!Full && e >= remaining_) continue;
      const ConstAnyRow first{inputs_[source], dtype_};
      inputs[e] = Reader::fetch(columns_, first);
    }
    const auto weights = next_weights_;
    weights_ += size;
    indices_ += size;
    remaining_ -= size;
    read_next();
    __syncwarp();  // keeps the compiler from sinking the loads down to their uses
    const auto add_rows = [&](DType dtype) {
#pragma unroll
      for (int e = 0; e < size; ++e) {
        const float weight = Weighted ? weights[e] : 1;
        if (!Full && !Reducer::ignores_zeros && e - size >= remaining_) continue;
        const Pack<count> input = Reader::widened(inputs[e], dtype);
#pragma unroll
        for (int i = 0; i < count; ++i) {
          totals_[i] = Reducer::step(totals_[i], weight, input[i], sign_);
        }
      }
    };
    // One branch for the batch, in which the type is a constant.
    if (count == 8 && dtype_ == DType::float16) return add_rows(DType::float16);
    add_rows(DType::bfloat16);
  }

  Columns columns_;
  LaneRows inputs_;
  DType dtype_;
  const NodeId* indices_;
  const float* weights_;
  int remaining_;
  float sign_;
  Batch<NodeId, size, holders> sources_;
  Batch<float, size, holders> next_weights_;
  Pack<count> totals_;
};

/// Stores the gradient of a row's logits. Lanes without columns call this too.
template <class Columns>
__device__ void store_gradient(const Spmm& spmm, Index row, Pack<Columns::count> logits) {
  const auto lanes = static_cast<int>(blockDim.x);
  const Columns own({0, static_cast<int>(threadIdx.x), lanes, spmm.output.columns});
  take_loss(spmm.loss, row, lanes, [&](int i) { return static_cast<int>(own.index(i)); }, logits);
  if (own.any()) own.store(spmm.output.row(row), logits);
}

// A group of 4 to 32 lanes (threadIdx.x) takes one chunk (threadIdx.y), 16 bytes to a lane, so
// a warp holds up to eight chunks; the schedule makes them about equally long. blockIdx.y picks
// the slice of columns and runs slowest, so that one slice at a time competes for L2. Lanes beyond
// the last column or chunk repeat another's loads, which is free, and store nothing.
template <class Reducer, class Reader, int Holders, bool Weighted>
__global__ __launch_bounds__(most_threads, 1) void reduce_chunks(const Spmm spmm,
                                                                 const Traversal traversal) {
  using Columns = typename Reader::Columns;
  const auto lanes = static_cast<int>(blockDim.x);
  LanePlace place{Index{blockIdx.y} * lanes * Columns::count, static_cast<int>(threadIdx.x), lanes,
                  spmm.output.columns};
  const bool has_columns = Columns(place).any();
  if (!has_columns) place.lane = 0;
  const Columns columns(place);
  const Index position = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  const bool has_chunk = position < traversal.chunk_count;
  const Chunk chunk = traversal.chunks[has_chunk ? position : traversal.chunk_count - 1];

  auto totals =
      ChunkReducer<Reducer, Reader, Holders, Weighted>(spmm, traversal, chunk, columns).reduce();
  if constexpr (std::is_same_v<Reducer, SumReducer> && !std::is_same_v<Reader, SpreadReader>) {
    if (spmm.loss && has_chunk && chunk.slot < 0) {
      resume_row<Reducer>(traversal, chunk.row, chunk.part(), columns, totals);
      close_row<Reducer>(spmm, chunk.row, false, columns, totals);
      return store_gradient<Columns>(spmm, chunk.row, totals);
    }
  }
  if (has_chunk && has_columns) finish_chunk<Reducer>(spmm, traversal, chunk, columns, totals);
}

// A thread to each column of each split row.
template <class Reducer>
__global__ void join_chunks(const Spmm spmm, const Traversal traversal) {
  const Index position = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const Index width = spmm.output.columns;
  if (position >= traversal.split_row_count * width) return;
  finish_split_row<Reducer>(spmm, traversal, traversal.split_rows[position / width],
                            ColumnRun<1>{position % width});
}

// A warp to each split row, whose logits have just been stored.
__global__ void take_split_rows_loss(const Spmm spmm, const Traversal traversal) {
  if (traversal.split_rows[blockIdx.x].slots == 0) return;
  const Index row = traversal.split_rows[blockIdx.x].row;
  const VectorColumns<4> columns(
      {0, static_cast<int>(threadIdx.x), warp_size, spmm.output.columns});
  store_gradient<VectorColumns<4>>(
      spmm, row, columns.any() ? columns.load(ConstAnyRow(spmm.output.row(row))) : Pack<4>{});
}

/// Only sums are common enough to be worth kernels for groups of four lanes.
int fewest_lanes(const Spmm& spmm) {
  return spmm.aligned() && spmm.reduce == Reduction::sum ? 4 : 8;
}

template <class Reducer, class Reader, bool Weighted>
auto kernel_for(int lanes) {
  if constexpr (std::is_same_v<Reducer, SumReducer>) {
    if (lanes == 4) return reduce_chunks<Reducer, Reader, 4, Weighted>;
  }
  return reduce_chunks<Reducer, Reader, 8, Weighted>;
}

template <class Reducer, bool Weighted>
auto choose_kernel(const Spmm& spmm, int lanes) {
  if (!spmm.aligned()) return reduce_chunks<Reducer, SpreadReader, 8, Weighted>;
  if (is_16_bit(spmm.input.dtype)) return kernel_for<Reducer, HalfReader, Weighted>(lanes);
  return kernel_for<Reducer, FloatReader, Weighted>(lanes);
}

}  // namespace

void run(Context& context, const Spmm& spmm, const Traversal& traversal, const Tuning& tuning) {
  const Index width = spmm.output.columns;
  const int per_lane = spmm.aligned() && is_16_bit(spmm.input.dtype) ? 8 : 4;
  const Index wanted = spmm.loss ? width : std::min(width, tuning.slice_columns);
  const int lanes = lanes_for(wanted, fewest_lanes(spmm), per_lane);
  const Index slice = Index{lanes} * per_lane;
  if (ceil_div(width, slice) > most_slices || spmm.input.stride_bytes > widest_row_bytes) {
    throw InputError(
        "aggregate: the rows are too wide for the GPU; take a million columns at a time");
  }
  const dim3 block(lanes, tuning.block_threads / lanes);
  with_reducer(spmm.reduce, [&]<class Reducer>(Reducer) {
    const auto kernel = spmm.weights != nullptr ? choose_kernel<Reducer, true>(spmm, lanes)
                                                : choose_kernel<Reducer, false>(spmm, lanes);
    const dim3 grid(blocks_for(traversal.chunk_count, block.y), blocks_for(width, slice));
    kernel<<<grid, block, 0, stream(context)>>>(spmm, traversal);
  });
  check_launch("aggregate");
  finish_split_rows(context, spmm, traversal);
}

void finish_split_rows(Context& context, const Spmm& spmm, const Traversal& traversal) {
  if (traversal.split_row_count == 0) return;
  constexpr int threads = 256;
  const unsigned blocks = blocks_for(traversal.split_row_count * spmm.output.columns, threads);
  with_reducer(spmm.reduce, [&]<class Reducer>(Reducer) {
    join_chunks<Reducer><<<blocks, threads, 0, stream(context)>>>(spmm, traversal);
  });
  if (spmm.loss) {
    take_split_rows_loss<<<traversal.split_row_count, warp_size, 0, stream(context)>>>(spmm,
                                                                                       traversal);
  }
  check_launch("joining chunks");
}

}  // namespace vicinal::cuda
