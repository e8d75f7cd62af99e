// A block's shared memory in the blocked kernel. Only the faces and the losses pass between
// threads: the rest extends their registers.
#pragma once

#include "vicinal/fdtd/kernels/cell.hpp"
#include "vicinal/fdtd/kernels/tiling.hpp"

namespace vicinal::fdtd {

template <class PackType, int Depth, int Threads, int LaneRows>
struct alignas(16) TileMemory {
  using Pack = PackType;
  static constexpr int depth = Depth;
  static constexpr int threads = Threads;
  static constexpr int lane_rows = LaneRows;
  /// A plane keeps its place in a ring while it arrives, and then for each stage.
  static constexpr int ring = Depth + 1;

  template <class T>
  using ByThread = std::array<T, Threads>;
  template <class T>
  using ByRow = std::array<T, LaneRows>;
  template <class T>
  using BySide = std::array<T, 2>;
  template <class T>
  using Ring = std::array<T, ring>;

  struct Faces {
    BySide<Across<ByThread<Pack>>> for_rows;
    BySide<ByRow<Across<ByThread<typename Pack::Word>>>> for_columns;
  };

  struct alignas(2 * sizeof(Pack)) Pair {
    Across<Pack> packs;
  };

  /// For each thread whose column is in a CPML. Its odd number of pairs spreads over the banks.
  struct LayerLane {
    Ring<BySide<ByRow<Pair>>> psi;
    std::array<Pair, 3> take_and_keep;  ///< by side, and one to spare
  };

  /// For each thread, or for each row of threads where the loss is even along rows.
  using LossLane = Ring<ByRow<Triple<Pack>>>;

  ByRow<std::array<ByThread<Pack>, 6>> arriving;
  Ring<ByRow<Triple<ByThread<Pack>>>> gains;
  BySide<ByRow<ByThread<typename Pack::Word>>> row_metrics;
  BySide<ByThread<Pack>> column_metrics;
  std::array<Faces, 2> faces;  ///< stages take turns, so that one barrier serves each

  /// These follow, in numbers that the tiling decides.
  VICINAL_HOST_DEVICE LayerLane* layer_lanes() { return reinterpret_cast<LayerLane*>(this + 1); }
  VICINAL_HOST_DEVICE LossLane* loss_lanes(const Tiling& tiling) {
    return reinterpret_cast<LossLane*>(layer_lanes() + tiling.thread_rows() * tiling.psi_columns);
  }

  static BlockLimits limits(Index shared_bytes, int resident_blocks) {
    return {.depth = Depth,
            .threads = Threads,
            .lane_rows = LaneRows,
            .fixed_bytes = sizeof(TileMemory),
            .layer_lane_bytes = sizeof(LayerLane),
            .loss_lane_bytes = sizeof(LossLane),
            .shared_bytes = shared_bytes,
            .resident_blocks = resident_blocks};
  }
};

}  // namespace vicinal::fdtd
