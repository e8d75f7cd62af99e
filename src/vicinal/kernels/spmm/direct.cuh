// The direct strategy's kernel, for any way of reading another rank's row.
#pragma once

#include <algorithm>

#include <cuda_pipeline_primitives.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/kernels/columns.cuh"
#include "vicinal/kernels/spmm/direct.hpp"

namespace vicinal::cuda {

/// Copies from a peer's pointer straight into shared memory, without holding registers.
struct PointerReader {
  static constexpr bool lands_on_chip = true;

  /// All threads of the scope start together on the same row.
  template <Granularity Scope>
  __device__ static void start(float* to, const PeerRows& peers, RemoteRow from, Index column,
                               int floats) {
    const float* source = peers.bases[from.owner] + from.row * peers.stride + column;
    int first = 0;
    int step = 1;
    if (Scope != Granularity::thread) {
      const bool whole_block = Scope == Granularity::block;
      first = static_cast<int>(threadIdx.x + (whole_block ? threadIdx.y * warp_size : 0));
      step = static_cast<int>(warp_size * (whole_block ? blockDim.y : 1));
    }
    for (int at = 4 * first; at < floats; at += 4 * step) {
      __pipeline_memcpy_async(to + at, source + at, 16);
    }
  }

  /// Waits for what this thread started.
  __device__ static void finish() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  __device__ static float4 read(const float4* landed) { return *landed; }
};

/// The remote rows that each warp of a block wants next.
struct Wishes {
  std::array<std::array<RemoteRow, warp_size>, DirectLaunch::most_warps> rows;
  std::array<int, DirectLaunch::most_warps> counts;
};

/// One warp's way through a pair of chunks, over one slice of columns. The warp forms groups of
/// `lanes`, four columns to a lane, and the groups take turns at the entries.
template <class Reducer, class Reader>
class PairReducer {
 public:
  __device__ PairReducer(const DirectLaunch& op, Wishes& wishes, float4* stages, LanePlace place,
                         const ChunkPair& pair)
      : op_(op),
        wishes_(wishes),
        stages_(stages),
        place_(place),
        columns_(place),
        group_(static_cast<int>(threadIdx.x) / place.lanes),
        groups_(warp_size / place.lanes),
        local_{pair.local.first(), pair.local.length()},
        remote_{pair.remote.first(), pair.remote.length()} {}

  /// The whole block must call this together. Every group gets the pair's totals.
  __device__ Pack<4> reduce() {
    const int batch = DirectLaunch::stage_vectors / place_.lanes;
    while (by_block() ? __syncthreads_or(remote_.count > 0) != 0 : remote_.count > 0) {
      const Entries coming = remote_.take(batch);
      start_fetching(coming);
      reduce_local(local_.take(op_.tuning.distance < 0 ? 0 : op_.tuning.distance));
      Reader::finish();
      meet();
      reduce_landed(coming);
      meet();
    }
    reduce_local(local_);
    for (int distance = place_.lanes; distance < warp_size; distance *= 2) {
#pragma unroll
      for (float& total : totals_) {
        total = Reducer::merge(total, __shfl_xor_sync(whole_warp, total, distance));
      }
    }
    return totals_;
  }

 private:
  struct Entries {
    Index first;
    int count;

    __device__ Entries take(int most) {
      const Entries taken{first, count < most ? count : most};
      first += taken.count;
      count -= taken.count;
      return taken;
    }
  };

  __device__ bool by_block() const { return op_.tuning.granularity == Granularity::block; }

  __device__ void meet() const {
    if (by_block()) return __syncthreads();
    __syncwarp();
  }

  __device__ float4* landing(unsigned warp, int row) const {
    return stages_ + (warp * DirectLaunch::stage_vectors + row * place_.lanes);
  }

  template <Granularity Scope>
  __device__ void start_row(unsigned warp, int row) const {
    const DType dtype = op_.spmm.input.dtype;
    const Index left = round_up(words_for(place_.width - place_.first, dtype), 4);
    const Index slice = words_for(Index{4} * place_.lanes, dtype);
    const auto floats = static_cast<int>(left < slice ? left : slice);
    Reader::template start<Scope>(&landing(warp, row)->x, op_.peers, wishes_.rows[warp][row],
                                  words_for(place_.first, dtype), floats);
  }

  __device__ void start_fetching(Entries entries) const {
    const unsigned warp = threadIdx.y;
    const auto lane = static_cast<int>(threadIdx.x);
    if (lane < entries.count) {
      wishes_.rows[warp][lane] =
          op_.halo[op_.traversal.indices[entries.first + lane] - op_.spmm.output.rows];
    }
    if (lane == 0) wishes_.counts[warp] = entries.count;
    meet();
    if (op_.tuning.granularity == Granularity::thread) {
      if (lane < entries.count) start_row<Granularity::thread>(warp, lane);
    } else if (op_.tuning.granularity == Granularity::warp) {
      for (int row = 0; row < entries.count; ++row) start_row<Granularity::warp>(warp, row);
    } else {
      for (unsigned other = 0; other < blockDim.y; ++other) {
        for (int row = 0; row < wishes_.counts[other]; ++row) {
          start_row<Granularity::block>(other, row);
        }
      }
    }
  }

  /// `load(i)` gives this lane's columns of the row that entry i names.
  template <int InFlight, class Load>
  __device__ void reduce_entries(Entries entries, const Load& load) {
    for (int first = group_; first < entries.count; first += InFlight * groups_) {
      std::array<Pack<4>, InFlight> rows{};
      std::array<float, InFlight> weights{};
#pragma unroll
      for (int k = 0; k < InFlight; ++k) {
        // Past the end, the first entry is loaded again, so that no load waits for a branch.
        const int i = first + k * groups_ < entries.count ? first + k * groups_ : first;
        weights[k] = op_.spmm.weights == nullptr ? 1 : op_.spmm.weights[entries.first + i];
        rows[k] = load(i);
      }
#pragma unroll
      for (int k = 0; k < InFlight; ++k) {
        if (first + k * groups_ >= entries.count) break;
#pragma unroll
        for (int c = 0; c < 4; ++c) {
          totals_[c] = Reducer::step(totals_[c], weights[k], rows[k][c], op_.spmm.sign);
        }
      }
    }
  }

  __device__ void reduce_local(Entries entries) {
    const Spmm& spmm = op_.spmm;
    reduce_entries<4>(entries, [&](int i) {
      return columns_.load(spmm.input.row(op_.traversal.indices[entries.first + i]));
    });
  }

  __device__ void reduce_landed(Entries entries) {
    const DType dtype = op_.spmm.input.dtype;
    const int vector = is_16_bit(dtype) ? place_.lane / 2 : place_.lane;
    reduce_entries<4>(entries, [&](int i) {
      const float4 four = Reader::read(landing(threadIdx.y, i) + vector);
      if (!is_16_bit(dtype)) return Pack<4>{four.x, four.y, four.z, four.w};
      const bool second = place_.lane % 2 == 1;
      return Halves<4>{
          {__float_as_uint(second ? four.z : four.x), __float_as_uint(second ? four.w : four.y)}}
          .widened(dtype);
    });
  }

  const DirectLaunch& op_;
  Wishes& wishes_;
  float4* stages_;
  LanePlace place_;
  VectorColumns<4> columns_;
  int group_;
  int groups_;
  Entries local_;
  Entries remote_;
  Pack<4> totals_{Reducer::identity, Reducer::identity, Reducer::identity, Reducer::identity};
};

// A warp (threadIdx.y) to each pair of chunks and slice of columns. Blocks stride over those, slice
// by slice. A warp without a pair stays, with no entries, for the block's barriers.
template <class Reducer, class Reader>
__global__ __launch_bounds__(warp_size* DirectLaunch::most_warps,
                             2) void reduce_pairs(const __grid_constant__ DirectLaunch op,
                                                  int lanes) {
  __shared__ Wishes wishes;
  extern __shared__ float4 on_chip[];
  float4* stages = Reader::lands_on_chip
                       ? on_chip
                       : reinterpret_cast<float4*>(op.peers.landing) +
                             Index{blockIdx.x} * blockDim.y * DirectLaunch::stage_vectors;
  const Index width = op.spmm.output.columns;
  const Index slice = Index{lanes} * columns_per_lane;
  for (Index first_column = blockIdx.y * slice; first_column < width;
       first_column += gridDim.y * slice) {
    LanePlace place{first_column, static_cast<int>(threadIdx.x) % lanes, lanes, width};
    const bool stores = static_cast<int>(threadIdx.x) < lanes && VectorColumns<4>(place).any();
    if (!VectorColumns<4>(place).any()) place.lane = 0;
    for (Index first = Index{blockIdx.x} * blockDim.y; first < op.pair_count;
         first += Index{gridDim.x} * blockDim.y) {
      const bool has_pair = first + threadIdx.y < op.pair_count;
      const ChunkPair pair = has_pair ? op.pairs[first + threadIdx.y] : ChunkPair{};
      Pack<4> totals = PairReducer<Reducer, Reader>(op, wishes, stages, place, pair).reduce();
      if (!has_pair || !stores) continue;
      const Chunk& chunk = pair.local.length() > 0 ? pair.local : pair.remote;
      finish_chunk<Reducer>(op.spmm, op.traversal, chunk, VectorColumns<4>(place), totals);
    }
  }
}

template <class Reader>
void launch_direct(Context& context, const DirectLaunch& op) {
  const Index width = op.spmm.output.columns;
  const int lanes = lanes_for(width, 4);
  const dim3 block(warp_size, op.tuning.block_threads / warp_size);
  // Blocks that land rows off the chip each own a place there, so one takes every slice in turn.
  const Index slices = Reader::lands_on_chip ? ceil_div(width, Index{lanes} * columns_per_lane) : 1;
  const dim3 grid(static_cast<unsigned>(std::min(ceil_div(op.pair_count, block.y), op.most_blocks)),
                  static_cast<unsigned>(std::min<Index>(slices, 65535)));
  const std::size_t bytes =
      Reader::lands_on_chip ? sizeof(float4) * block.y * DirectLaunch::stage_vectors : 0;
  with_reducer(op.spmm.reduce, [&]<class Reducer>(Reducer) {
    reduce_pairs<Reducer, Reader><<<grid, block, bytes, stream(context)>>>(op, lanes);
  });
  check_launch("direct aggregate");
}

}  // namespace vicinal::cuda
