// How the blocked kernel's work is cut: into tiles of rows and columns, and runs of planes.
#pragma once

#include <optional>

#include "vicinal/fdtd/kernels/grid.hpp"

namespace vicinal::fdtd {

/// A launch in a user's words. As a wish, what is zero is left to the solver.
struct TileShape {
  int depth = 0;  ///< steps in one pass
  int rows = 0;   ///< with the rims. It follows from the rest, and cannot be wished for.
  int columns = 0;
  int planes = 0;
};

/// Tiles along rows or along columns. Each step spoils one more cell at a tile's cut edges, so a
/// tile overlaps its neighbours by a rim. One that holds the whole axis wraps round, and has none.
struct Cut {
  int tiles = 1;
  int width = 0;  ///< with both rims
  int rim = 0;

  VICINAL_HOST_DEVICE int owned() const { return width - 2 * rim; }
  /// Of a tile's place, on an axis of this length.
  VICINAL_HOST_DEVICE int index(int tile, int place, int length) const {
    return (tile * owned() + place - rim + length) % length;
  }
  VICINAL_HOST_DEVICE bool owns(int tile, int place, int length) const {
    return place >= rim && place < width - rim && tile * owned() + place - rim < length;
  }
};

struct Tiling {
  Cut rows;
  Cut columns;
  int lane_rows = 1;     ///< that one thread takes
  int psi_columns = 0;   ///< the most that one tile has in a CPML
  int loss_columns = 1;  ///< all of a tile's, unless the loss is even along rows

  VICINAL_HOST_DEVICE int thread_rows() const { return rows.width / lane_rows; }
  VICINAL_HOST_DEVICE int threads() const { return thread_rows() * columns.width; }
  VICINAL_HOST_DEVICE int tiles() const { return rows.tiles * columns.tiles; }
};

/// What a compiled kernel and its device can take.
struct BlockLimits {
  int depth = 0;  ///< steps in one pass
  int threads = 0;
  int lane_rows = 1;
  Index fixed_bytes = 0;       ///< of shared memory that any block needs
  Index layer_lane_bytes = 0;  ///< and more for each thread whose column is in a CPML
  Index loss_lane_bytes = 0;   ///< and for each that has losses of its own
  Index shared_bytes = 0;      ///< that a block may have
  int resident_blocks = 1;     ///< on the whole device

  Index bytes_for_thread_row(const Tiling& tiling) const {
    return layer_lane_bytes * tiling.psi_columns + loss_lane_bytes * tiling.loss_columns;
  }
  Index bytes_for(const Tiling& tiling) const {
    return fixed_bytes + tiling.thread_rows() * bytes_for_thread_row(tiling);
  }
};

/// One launch: `steps` steps from one copy of the state into the other, for some of the planes.
struct March {
  Grid grid;
  Tiling tiling;
  const void* from = nullptr;
  void* to = nullptr;
  int begin = 0;
  int end = 0;
  int run_planes = 0;  ///< that one block takes
  Index step = 0;
  int steps = 0;

  Index blocks() const { return tiling.tiles() * ceil_div(end - begin, run_planes); }
};

/// For comparing tilings: about the time of a plane's step.
double cost_of(const Tiling& tiling, const BlockLimits& limits);

/// The cheapest tiling that fits, if any does. `column_slots` is in host memory. A tile is about
/// `columns` wide, if that is not zero.
std::optional<Tiling> choose_tiling(const Grid& grid, const std::int32_t* column_slots,
                                    int pack_cells, const BlockLimits& limits, int columns = 0);

/// Long runs waste less on their ends, and short ones less on the last wave of blocks.
int choose_run_planes(int planes, const Tiling& tiling, const BlockLimits& limits);

}  // namespace vicinal::fdtd
