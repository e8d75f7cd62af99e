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

  /// For each thread and each axis whose CPML it is in. Its odd number of packs spreads over the
  /// banks.
  struct LayerLane {
    Ring<BySide<Across<Pack>>> psi;
    Pack spare;
  };

  /// For each thread, or for each row of threads where the loss is even along rows.
  using LossLane = Ring<Triple<Pack>>;

  // The grid's tables, since a read from the device's memory takes half as long as a stage.

  /// A thread's offsets are the sums of its row's and its column's. They count bytes.
  struct alignas(16) Offsets {
    unsigned field;
    unsigned column_psi;
    unsigned loss;
    std::uint16_t is_owned;
    std::uint16_t layer_lane;  ///< in packs: a column's, among its row's
  };
  struct Decay {
    Word take;
    Word keep;
  };
  struct Row {
    Offsets offsets;
    BySide<Word> metrics;
    /// Its first for the planes' and for the rows' axis, in packs of this memory; or 0.
    std::array<std::uint16_t, 2> layer_lanes;
    BySide<Decay> decays;
    unsigned psi;
  };
  struct Column {
    Offsets offsets;
    BySide<PackStretch<Pack>> stretches;
  };
  /// A plane outside the CPML has a negative `keep`.
  using PlaneLayers = std::array<BySide<Decay>, 128>;
  struct alignas(16) Plane {
    Index start;  ///< in bytes
    BySide<Word> metrics;
  };
  std::array<Plane, 127> planes;
  std::array<float, 32> waveforms;  ///< of the pass, if they fit
  unsigned plane_layers_start;

  // These follow, in numbers that the tile decides.

  VICINAL_HOST_DEVICE Warp* warps() { return reinterpret_cast<Warp*>(this + 1); }
  VICINAL_HOST_DEVICE Lane* lane(int thread) {
    auto* first = reinterpret_cast<Pack*>(&warps()[thread / warp_threads].lane);
    return reinterpret_cast<Lane*>(first + thread % warp_threads);
  }
  VICINAL_HOST_DEVICE Ends* ends(int thread) {
    auto* first = reinterpret_cast<Word*>(&warps()[thread / warp_threads].ends);
    return reinterpret_cast<Ends*>(first + thread % warp_threads);
  }
  VICINAL_HOST_DEVICE LayerLane* layer_lanes(const Tile& tile, int axis) {
    return reinterpret_cast<LayerLane*>(warps() + tile.warps()) +
           (axis > 0 ? tile.layer_lanes(0) : 0) + (axis > 1 ? tile.layer_lanes(1) : 0);
  }
  VICINAL_HOST_DEVICE LossLane* loss_lanes(const Tile& tile) {
    return reinterpret_cast<LossLane*>(layer_lanes(tile, 0) + tile.layer_lanes());
  }
  VICINAL_HOST_DEVICE Row* rows(const Tile& tile, const Grid& grid) {
    return reinterpret_cast<Row*>(loss_lanes(tile) + tile.loss_lanes(grid));
  }
  VICINAL_HOST_DEVICE Column* columns(const Tile& tile, const Grid& grid) {
    return reinterpret_cast<Column*>(rows(tile, grid) + tile.rows.count);
  }
  VICINAL_HOST_DEVICE PlaneLayers* plane_layers(const Tile& tile, const Grid& grid) {
    return reinterpret_cast<PlaneLayers*>(columns(tile, grid) + tile.columns.count);
  }

  /// These count packs from its start.
  template <class T>
  VICINAL_HOST_DEVICE T& at(unsigned offset) {
    return *reinterpret_cast<T*>(reinterpret_cast<Pack*>(this) + offset);
  }
  VICINAL_HOST_DEVICE std::uint16_t offset_of(const void* part) const {
    return static_cast<const Pack*>(part) - reinterpret_cast<const Pack*>(this);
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
    static_assert(sizeof(TileMemory) % 128 == 0, "or each fetch would take two lines of it");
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
            .plane_layer_bytes = sizeof(PlaneLayers),
            .shared_bytes = shared_bytes,
            .resident_blocks = resident_blocks};
  }
};

}  // namespace vicinal::fdtd
