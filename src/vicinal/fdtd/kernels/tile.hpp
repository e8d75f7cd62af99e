// A launch of the blocked kernel, and one block's part of it.
#pragma once

#include <algorithm>
#include <cstddef>

#include "vicinal/fdtd/kernels/grid.hpp"

namespace vicinal::fdtd {

inline constexpr int warp_threads = 32;

/// Some rows, or some columns. Each step spoils one more cell at a cut edge, so those that it owns
/// have a rim around them. They may wrap round the ends of the axis.
struct Strip {
  int first = 0;  ///< may be negative
  int count = 0;
  int own_begin = 0;  ///< among its own places
  int own_end = 0;
  int in_layer = 0;  ///< how many are in a CPML

  VICINAL_HOST_DEVICE int index(int place, int length) const {
    return (first + place + length) % length;
  }
  VICINAL_HOST_DEVICE bool owns(int place) const { return place >= own_begin && place < own_end; }
};

/// A block has a thread for each of its rows and columns.
struct Tile {
  Strip rows;
  Strip columns;
  bool has_plane_layer = false;  ///< it meets planes of a CPML
  int begin = 0;                 ///< of the planes that it writes
  int end = 0;

  VICINAL_HOST_DEVICE int threads() const { return rows.count * columns.count; }
  VICINAL_HOST_DEVICE int warps() const { return (threads() + warp_threads - 1) / warp_threads; }
  /// Its threads that keep the ψ of an axis.
  VICINAL_HOST_DEVICE int layer_lanes(int axis) const {
    if (axis == 0) return has_plane_layer ? threads() : 0;
    return axis == 1 ? rows.in_layer * columns.count : rows.count * columns.in_layer;
  }
  VICINAL_HOST_DEVICE int layer_lanes() const {
    return layer_lanes(0) + layer_lanes(1) + layer_lanes(2);
  }
  VICINAL_HOST_DEVICE int loss_lanes(const Grid& grid) const {
    return grid.loss_columns > 1 ? threads() : rows.count;
  }
};

/// `steps` steps from one copy of the state into the other.
struct March {
  static constexpr int pack_bytes = 16;

  Grid grid;
  const Tile* tiles = nullptr;  ///< one for each block
  Index blocks = 0;
  int threads = 0;         ///< the most that one needs
  Index shared_bytes = 0;  ///< likewise
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  Index step = 0;
  int steps = 0;

  // What follows from those, in 32 bits. Addresses in 64 took an eighth of the kernel's time.

  int lit_steps = static_cast<int>(std::clamp<Index>(grid.waveform_steps - step, 0, steps));
  unsigned field_bytes = bytes_of(grid.field_stride);
  unsigned loss_bytes = bytes_of(grid.loss_stride);
  std::array<unsigned, 3> psi_bytes{bytes_of(grid.psi_stride[0]), bytes_of(grid.psi_stride[1]),
                                    bytes_of(grid.psi_stride[2])};
  unsigned plane_psi_start = bytes_of(grid.psi_start[0]);

  VICINAL_HOST_DEVICE static unsigned bytes_of(Index packs) {
    return static_cast<unsigned>(packs * pack_bytes);
  }
  /// It makes all the steps that its kernel can, on whole packs.
  bool is_whole(int depth) const { return steps == depth && !grid.wraps_within_pack; }
};

}  // namespace vicinal::fdtd
