#include <algorithm>

#include "vicinal/core/cuda.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/ops/aggregate/gather_plan.hpp"
#include "vicinal/ops/columns.cuh"

namespace vicinal::cuda {
namespace {

constexpr int most_threads = 1024;
constexpr Index most_slices = 65535;
constexpr Index widest_stride = (Index{1} << 30) - 1;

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
  __device__ LaneRows(ConstMatrix matrix, Index column)
      : base_(reinterpret_cast<const char*>(matrix.data + column)),
        stride_(static_cast<unsigned>(matrix.stride * sizeof(float))) {
    asm("" : "+l"(base_));  // or the compiler adds the column again for every row
    __builtin_assume(__isGlobal(base_));
  }

  __device__ const float* operator[](NodeId row) const {
    return reinterpret_cast<const float*>(base_ +
                                          std::uint64_t{static_cast<unsigned>(row)} * stride_);
  }

 private:
  const char* base_;
  unsigned stride_;
};

/// One lane's way through a chunk. It has a batch of rows in flight while the next batch's indices
/// are on their way.
template <class FoldType, class Columns, int Holders, bool Weighted>
class Folder {
 public:
  static constexpr int count = Columns::count;
  static constexpr int size = FoldType::reads_own ? 4 : 8;

  __device__ Folder(const Gather& gather, const Walk& walk, const Chunk& chunk, Columns columns)
      : columns_(columns),
        inputs_(gather.input, columns.index(0)),
        beside_(static_cast<int>(gather.beside)),
        indices_(walk.indices + chunk.first()),
        weights_(gather.weights + chunk.first()),
        remaining_(chunk.length()),
        sign_(gather.sign) {
    read_next();
    if (FoldType::reads_own) own_ = columns.load(gather.own.row(chunk.row));
  }

  /// All lanes of the warp must call this together.
  __device__ Pack<count> fold() {
    while (__all_sync(whole_warp, remaining_ >= size)) take_batch<true>();
    while (__any_sync(whole_warp, remaining_ > 0)) take_batch<false>();
    return totals_;
  }

 private:
  static constexpr int holders = Holders < size ? Holders : size;

  __device__ void read_next() {
    sources_.read(indices_, remaining_);
    if (Weighted) next_weights_.read(weights_, remaining_);
  }

  template <bool Full>
  __device__ void take_batch() {
    std::array<Pack<count>, size> inputs{};
    std::array<Pack<count>, size> besides{};
#pragma unroll
    for (int e = 0; e < size; ++e) {
      const NodeId source = sources_[e];
      if (!Full && e >= remaining_) continue;
      inputs[e] = columns_.load_at(inputs_[source]);
      if (FoldType::reads_beside) besides[e] = columns_.load_at(inputs_[source] + beside_);
    }
    const auto weights = next_weights_;
    weights_ += size;
    indices_ += size;
    remaining_ -= size;
    read_next();
    __syncwarp();  // keeps the compiler from sinking the loads down to their uses
#pragma unroll
    for (int e = 0; e < size; ++e) {
      const float weight = Weighted ? weights[e] : 1;
      if (!Full && !FoldType::ignores_zeros && e - size >= remaining_) continue;
#pragma unroll
      for (int i = 0; i < count; ++i) {
        totals_[i] =
            FoldType::step(totals_[i], {weight, inputs[e][i], besides[e][i], own_[i]}, sign_);
      }
    }
  }

  Columns columns_;
  LaneRows inputs_;
  int beside_;
  const NodeId* indices_;
  const float* weights_;
  int remaining_;
  float sign_;
  Batch<NodeId, size, holders> sources_;
  Batch<float, size, holders> next_weights_;
  Pack<count> own_{};
  Pack<count> totals_{FoldType::identity, FoldType::identity, FoldType::identity,
                      FoldType::identity};
};

// A group of 4 to 32 lanes (threadIdx.x) takes one chunk (threadIdx.y), four columns to a lane, so
// a warp holds up to eight chunks; the schedule makes them about equally long. blockIdx.y picks
// the slice of columns and runs slowest, so that one slice at a time competes for L2. Lanes beyond
// the last column or chunk repeat another's loads, which is free, and store nothing.
template <class FoldType, class Columns, int Holders, bool Weighted>
__global__ __launch_bounds__(most_threads, 1) void fold_chunks(const Gather gather,
                                                               const Walk walk) {
  const auto lanes = static_cast<int>(blockDim.x);
  LanePlace place{Index{blockIdx.y} * lanes * Columns::count, static_cast<int>(threadIdx.x), lanes,
                  gather.output.columns};
  const bool has_columns = Columns(place).any();
  if (!has_columns) place.lane = 0;
  const Columns columns(place);
  const Index position = Index{blockIdx.x} * blockDim.y + threadIdx.y;
  const bool has_chunk = position < walk.chunk_count;
  const Chunk chunk = walk.chunks[has_chunk ? position : walk.chunk_count - 1];

  auto totals = Folder<FoldType, Columns, Holders, Weighted>(gather, walk, chunk, columns).fold();
  if (has_chunk && has_columns) finish_chunk<FoldType>(gather, walk, chunk, columns, totals);
}

// A thread to each column of each split row.
template <class FoldType>
__global__ void join_chunks(const Gather gather, const Walk walk) {
  const Index position = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const Index width = gather.output.columns;
  if (position >= walk.split_row_count * width) return;
  finish_split_row<FoldType>(gather, walk, walk.split_rows[position / width],
                             ColumnRun<1>{position % width});
}

template <class FoldType, bool Weighted>
auto choose_kernel(bool aligned, int lanes) {
  if (!aligned) return fold_chunks<FoldType, SpreadColumns, 8, Weighted>;
  return lanes == 4 ? fold_chunks<FoldType, VectorColumns, 4, Weighted>
                    : fold_chunks<FoldType, VectorColumns, 8, Weighted>;
}

}  // namespace

void run(Context& context, const Gather& gather, const Walk& walk, const Tuning& tuning) {
  const Index width = gather.output.columns;
  const bool aligned = gather.aligned();
  const int lanes = lanes_for(std::min(width, tuning.slice_columns), aligned ? 4 : 8);
  const Index slice = Index{lanes} * columns_per_lane;
  if (ceil_div(width, slice) > most_slices || gather.input.stride > widest_stride) {
    throw InputError(
        "aggregate: the rows are too wide for the GPU; take a million columns at a time");
  }
  const dim3 block(lanes, tuning.block_threads / lanes);
  with_fold(gather.fold, [&]<class FoldType>(FoldType) {
    const auto kernel = gather.weights != nullptr ? choose_kernel<FoldType, true>(aligned, lanes)
                                                  : choose_kernel<FoldType, false>(aligned, lanes);
    const dim3 grid(blocks_for(walk.chunk_count, block.y), blocks_for(width, slice));
    kernel<<<grid, block, 0, stream(context)>>>(gather, walk);
  });
  check_launch("aggregate");
  finish_split_rows(context, gather, walk);
}

void finish_split_rows(Context& context, const Gather& gather, const Walk& walk) {
  if (walk.split_row_count == 0) return;
  constexpr int threads = 256;
  const unsigned blocks = blocks_for(walk.split_row_count * gather.output.columns, threads);
  with_fold(gather.fold, [&]<class FoldType>(FoldType) {
    join_chunks<FoldType><<<blocks, threads, 0, stream(context)>>>(gather, walk);
  });
  check_launch("joining chunks");
}

}  // namespace vicinal::cuda
