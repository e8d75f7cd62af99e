// The launches. What the threads do is in march.hpp, plain.hpp, setup.hpp and watch.hpp, where the
// host can run it too.
#include <algorithm>

#include <cuda_pipeline_primitives.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/fdtd/kernels/kernels.hpp"
#include "vicinal/fdtd/kernels/march.hpp"
#include "vicinal/fdtd/kernels/pack.hpp"
#include "vicinal/fdtd/kernels/plain.hpp"

namespace vicinal::fdtd {
namespace {

constexpr int block_threads = 256;
constexpr int most_grid_rows = 65535;

template <class Lane>
struct BlockTeam {
  Lane lane;

  template <class Body>
  __device__ void each(const Body& body) {
    body(lane);
  }
  __device__ void meet() { __syncthreads(); }
  /// From Ampere on this passes by the registers, and does not wait.
  template <class Pack>
  __device__ void fetch(Pack& to, const Pack& from) {
    __pipeline_memcpy_async(&to, &from, sizeof(Pack));
  }
  __device__ void await_fetches() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }
};

template <class Kind>
__global__ void __launch_bounds__(Kind::Memory::threads, Kind::Memory::depth == 2 ? 2 : 1)
    march_tiles(const __grid_constant__ March march) {
  extern __shared__ __align__(128) uint4 tile_bytes[];
  const Tile tile = march.tiles[blockIdx.x];
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread >= tile.threads()) return;  // and no barrier waits for it
  BlockTeam<TileLane<Kind>> team{
      {march, tile, *reinterpret_cast<typename Kind::Memory*>(tile_bytes), thread}};
  march_run<Kind>(team, {&march, tile.begin, tile.end});
}

__device__ Index thread_number() {
  return Index{blockIdx.x} * blockDim.x + threadIdx.x;
}

// A thread to a pack, a row of blocks to a plane, and a layer of them to each part.
template <class Pack, class Kind>
__global__ void update_packs(const __grid_constant__ Grid grid, void* state, HalfStep half) {
  const Index place = thread_number();
  if (place >= grid.place(grid.rows, 0)) return;
  const auto row = static_cast<int>(place / grid.columns);
  for (Index plane = half.begin + blockIdx.y; plane < half.end; plane += gridDim.y) {
    const RowUpdate<Pack, Kind> update(grid, state, static_cast<int>(plane), row, half.step,
                                       static_cast<int>(blockIdx.z));
    update(static_cast<int>(place - grid.place(row, 0)));
  }
}

// A thread to each frequency of each item, so that a point's spectrum is no long loop.
__global__ void take_sample(const __grid_constant__ Sampling sampling, Index per_item) {
  const Index item = thread_number() / per_item;
  const Index frequency = thread_number() % per_item;
  if (item >= sampling.items) return;
  sampling.take(item, item + 1, frequency, sampling.frequencies > 0 ? frequency + 1 : 0);
}

__device__ void raise_to(unsigned* most, unsigned bits) {
  for (int distance = cuda::warp_size / 2; distance > 0; distance /= 2) {
    bits = max(bits, __shfl_xor_sync(cuda::whole_warp, bits, distance));
  }
  if (threadIdx.x % cuda::warp_size == 0) atomicMax(most, bits);
}

__global__ void find_largest(const __grid_constant__ FieldView fields, int begin, int end,
                             unsigned* most) {
  unsigned bits = 0;
  for (Index plane = begin + blockIdx.y; plane < end; plane += gridDim.y) {
    const Index threads = Index{gridDim.x} * blockDim.x;
    for (Index item = thread_number(); item < fields.plane_items(); item += threads) {
      bits = max(bits, fields.magnitude_bits(plane, item));
    }
  }
  raise_to(most, bits);
}

// The inverted bits of a number that is not negative fall as it rises.
__global__ void spread_samples(const __grid_constant__ Spreading spreading, unsigned* most) {
  const Grid& grid = spreading.grid;
  unsigned bits = 0;
  for (Index plane = blockIdx.y; plane < grid.planes; plane += gridDim.y) {
    const Index threads = Index{gridDim.x} * blockDim.x;
    for (Index i = thread_number(); i < Index{grid.rows} * grid.row_cells; i += threads) {
      const float epsilon =
          spreading.fill(static_cast<int>(plane), static_cast<int>(i / grid.row_cells),
                         static_cast<int>(i % grid.row_cells));
      bits = max(bits, ~__float_as_uint(epsilon));
    }
  }
  raise_to(most, bits);
}

__global__ void mark_packs(const __grid_constant__ Marking marking) {
  if (thread_number() < marking.count) marking.mark(thread_number());
}

dim3 blocks_over_planes(Index items, Index per_block, int planes) {
  return {cuda::blocks_for(items, per_block),
          static_cast<unsigned>(std::min(planes, most_grid_rows))};
}

template <class Memory>
BlockedKernel blocked_kernel(Context& context, int shared_bytes) {
  const auto reserve = [shared_bytes](auto kernel) {
    cuda::check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
        "reserving shared memory");
    return kernel;
  };
  int resident = 0;
  constexpr std::size_t full_bytes = Memory::threads / warp_threads * sizeof(typename Memory::Warp);
  cuda::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                  &resident, reserve(march_tiles<MarchKind<Memory, Pass::whole>>), Memory::threads,
                  std::min<std::size_t>(full_bytes, shared_bytes)),
              "counting resident blocks");
  return {
      Memory::limits(shared_bytes, std::max(resident, 1) * context.info().processors),
      [=, &context](const March& march) {
        with_march_kind<Memory>(march, [&](auto kind) {
          reserve(march_tiles<decltype(kind)>)<<<cuda::blocks_for(march.blocks, 1), march.threads,
                                                 march.shared_bytes, cuda::stream(context)>>>(
              march);
        });
        cuda::check_launch("the blocked FDTD kernel");
      }};
}

template <class Word>
Kernels kernels_of(Context& context, DType storage) {
  using Pack = WordQuad<Word>;
  Kernels kernels{.storage = storage, .pack_cells = Pack::cells};
  kernels.sweep = [&context](const Grid& grid, void* state, const Trapezoid& whole) {
    whole.by_half_steps([&](const HalfStep& half) {
      dim3 blocks =
          blocks_over_planes(grid.place(grid.rows, 0), block_threads, half.end - half.begin);
      blocks.z = grid.parts;
      with_update_kind(grid, half.side, [&](auto kind) {
        update_packs<Pack, decltype(kind)>
            <<<blocks, block_threads, 0, cuda::stream(context)>>>(grid, state, half);
      });
      cuda::check_launch("the plain FDTD kernel");
    });
  };
  int shared_bytes = 0;
  cuda::check(cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                     context.device().index),
              "reading the size of shared memory");
  kernels.blocked = {blocked_kernel<ShallowTile<Word>>(context, shared_bytes),
                     blocked_kernel<DeepTile<Word>>(context, shared_bytes),
                     blocked_kernel<DeepTile<Word, Polarization::e_normal>>(context, shared_bytes),
                     blocked_kernel<DeepTile<Word, Polarization::h_normal>>(context, shared_bytes)};
  return kernels;
}

}  // namespace

Kernels cuda_kernels(Context& context, DType storage) {
  Kernels kernels = storage == DType::float16 ? kernels_of<Halves>(context, storage)
                                              : kernels_of<Single>(context, storage);
  kernels.sample = [&context](const Sampling& sampling) {
    const Index per_item = std::max<Index>(sampling.frequencies, 1);
    take_sample<<<cuda::blocks_for(sampling.items * per_item, block_threads), block_threads, 0,
                  cuda::stream(context)>>>(sampling, per_item);
    cuda::check_launch("sampling the fields");
  };
  const auto most_bits = [&context, most = context.zeros(DType::int32, {1})](
                             auto kernel, Index plane_items, int planes, const auto&... arguments) {
    context.fill(most.storage(), std::byte{0});
    kernel<<<blocks_over_planes(plane_items, Index{64} * block_threads, planes), block_threads, 0,
             cuda::stream(context)>>>(arguments...,
                                      reinterpret_cast<unsigned*>(most.storage().data.get()));
    cuda::check_launch("a search of the grid");
    return static_cast<unsigned>(context.download(most).template span<std::int32_t>().front());
  };
  kernels.largest = [most_bits](const FieldView& fields, int begin, int end) {
    return std::bit_cast<float>(
        most_bits(find_largest, fields.plane_items(), end - begin, fields, begin, end));
  };
  kernels.spread = [most_bits](const Spreading& spreading) {
    const Grid& grid = spreading.grid;
    return std::bit_cast<float>(
        ~most_bits(spread_samples, Index{grid.rows} * grid.row_cells, grid.planes, spreading));
  };
  kernels.mark = [&context](const Marking& marking) {
    mark_packs<<<cuda::blocks_for(marking.count, block_threads), block_threads, 0,
                 cuda::stream(context)>>>(marking);
    cuda::check_launch("marking the sources");
  };
  return kernels;
}

}  // namespace vicinal::fdtd
