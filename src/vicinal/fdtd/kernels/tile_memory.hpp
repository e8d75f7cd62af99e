// A block's shared memory in the blocked kernel. Only the faces, the losses and the tables pass
// between threads: the rest extends their registers.
#pragma once

#include <cstddef>

#include "vicinal/fdtd/kernels/cell.hpp"
#include "vicinal/fdtd/kernels/tiling.hpp"

namespace vicinal::fdtd {

template <class T>
using BySide = std::array<T, 2>;

template <class PackType, int Depth, int Threads, Polarization Live>
struct alignas(16) TileMemory {
  using Pack = PackType;
  using Word = typename Pack::Word;
  static constexpr int depth = Depth;
  static constexpr int threads = Threads;
  static constexpr Polarization polarization = Live;
  static constexpr bool is_flat = Live != Polarization::both;
  /// A plane keeps its place in a ring while it arrives, and then for each stage.
  static constexpr int ring = Depth + 1;
  /// The stages that keep a pack of H here. What nvcc spills by itself does not stay in L1.
  static constexpr int parked = 2;

  template <class T>
  using Ring = std::array<T, ring>;

  /// One thread's value, and then the room for those of the others in its warp.
  template <class T>
  struct Woven {
    T value;
    std::array<std::byte, (warp_threads - 1) * sizeof(T)> others;
  };

  /// Stages take turns with what they show their neighbours, so that one barrier serves each.
  template <class T>
  using Faces = std::array<BySide<Across<Woven<T>>>, 2>;

  struct Lane {
    std::array<Woven<Pack>, 6> arriving;
    Ring<Triple<Woven<Pack>>> gains;
    std::array<Woven<Pack>, parked> first_h;
    Faces<Pack> faces;  ///< for the neighbouring rows
  };
  using Ends = Faces<Word>;  ///< of a pack, for the neighbouring columns

  struct Warp {
    Lane lane;
    Ends ends;
  };

  /// For each thread whose column is in a CPML. Its odd number of packs spreads over the banks.
  struct LayerLane {
    Ring<BySide<Across<Pack>>> psi;
    Pack spare;
  };

  /// For each thread, or for each row of threads where the loss is even along rows.
  using LossLane = Ring<Triple<Pack>>;

  // The grid's tables, since a read from the device's memory takes half as long as a stage.

  struct alignas(16) Place {
    int index;
    int slot;
    int is_owned;
  };
  struct Row {
    Place place;
    BySide<Word> metrics;
    int start;
  };
  struct Column {
    Place place;
    BySide<PackStretch<Pack>> stretches;
  };
  struct alignas(16) Plane {
    Index start;
    BySide<Word> metrics;
  };
  std::array<Plane, 128> planes;
  std::array<float, 32> waveforms;  ///< of the pass, if they fit

  // These follow, in numbers that the tiling decides.

  VICINAL_HOST_DEVICE Warp* warps() { return reinterpret_cast<Warp*>(this + 1); }
  VICINAL_HOST_DEVICE Lane* lane(int thread) {
    auto* first = reinterpret_cast<Pack*>(&warps()[thread / warp_threads].lane);
    return reinterpret_cast<Lane*>(first + thread % warp_threads);
  }
  VICINAL_HOST_DEVICE Ends* ends(int thread) {
    auto* first = reinterpret_cast<Word*>(&warps()[thread / warp_threads].ends);
    return reinterpret_cast<Ends*>(first + thread % warp_threads);
  }
  VICINAL_HOST_DEVICE LayerLane* layer_lanes(const Tiling& tiling) {
    return reinterpret_cast<LayerLane*>(warps() + tiling.warps());
  }
  VICINAL_HOST_DEVICE LossLane* loss_lanes(const Tiling& tiling) {
    return reinterpret_cast<LossLane*>(layer_lanes(tiling) +
                                       tiling.rows.width * tiling.psi_columns);
  }
  VICINAL_HOST_DEVICE Row* rows(const Tiling& tiling) {
    return reinterpret_cast<Row*>(loss_lanes(tiling) + tiling.rows.width * tiling.loss_columns);
  }
  VICINAL_HOST_DEVICE Column* columns(const Tiling& tiling) {
    return reinterpret_cast<Column*>(rows(tiling) + tiling.rows.width);
  }

  /// The same address, as one register. nvcc would keep its terms, and add them at each use.
  template <class T>
  VICINAL_HOST_DEVICE T* settled(T* address) {
#ifdef __CUDA_ARCH__
    struct alignas(T) Unit {};
    auto* first = reinterpret_cast<Unit*>(this);
    const auto offset = static_cast<unsigned>(reinterpret_cast<Unit*>(address) - first);
    return reinterpret_cast<T*>(first + __shfl_sync(__activemask(), offset, threadIdx.x));
#else
    return address;
#endif
  }

  static BlockLimits limits(Index shared_bytes, int resident_blocks) {
    return {.polarization = Live,
.depth = Depth,
            .threads = Threads,
            .planes = static_cast<int>(std::tuple_size_v<decltype(planes)>) - 3 * Depth - 1,
            .fixed_bytes = sizeof(TileMemory),
            .warp_bytes = sizeof(Warp),
            .layer_lane_bytes = sizeof(LayerLane),
            .loss_lane_bytes = sizeof(LossLane),
            .row_bytes = sizeof(Row),
            .column_bytes = sizeof(Column),
            .shared_bytes = shared_bytes,
            .resident_blocks = resident_blocks};
  }
};

}  // namespace vicinal::fdtd
