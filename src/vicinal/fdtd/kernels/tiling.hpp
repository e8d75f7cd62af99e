// How the blocked kernel's work is cut: into tiles of rows and columns, and runs of planes.
#pragma once

#include <algorithm>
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

inline constexpr int warp_threads = 32;

struct Tiling {
  Cut rows;
  Cut columns;
  int psi_columns = 0;   ///< the most that one tile has in a CPML
  int loss_columns = 1;  ///< all of a tile's, unless the loss is even along rows

  VICINAL_HOST_DEVICE int threads() const { return rows.width * columns.width; }
  VICINAL_HOST_DEVICE int warps() const { return (threads() + warp_threads - 1) / warp_threads; }
  VICINAL_HOST_DEVICE int tiles() const { return rows.tiles * columns.tiles; }
};

/// What a compiled kernel and its device can take.
struct BlockLimits {
  Polarization polarization = Polarization::both;
  int depth = 0;  ///< steps in one pass
  int threads = 0;
  int planes = 0;              ///< in a run
  Index fixed_bytes = 0;       ///< of shared memory that any block needs
  Index warp_bytes = 0;        ///< and more for each warp
  Index layer_lane_bytes = 0;  ///< and for each thread whose column is in a CPML
  Index loss_lane_bytes = 0;   ///< and for each that has losses of its own
  Index row_bytes = 0;
  Index column_bytes = 0;
  Index shared_bytes = 0;   ///< that a block may have
  int resident_blocks = 1;  ///< on the whole device

  Index bytes_for(const Tiling& tiling) const {
    return fixed_bytes + warp_bytes * tiling.warps() + column_bytes * tiling.columns.width +
           tiling.rows.width * (row_bytes + layer_lane_bytes * tiling.psi_columns +
                                loss_lane_bytes * tiling.loss_columns);
  }
};

/// Long runs waste less on their ends, and short ones less on the last wave of blocks. So the long
/// ones come first.
struct Runs {
  int long_planes = 0;
  int long_runs = 0;
  int short_planes = 1;

  /// Counted from the launch's first plane.
  VICINAL_HOST_DEVICE int start(int run) const {
    return run < long_runs ? run * long_planes
                           : long_runs * long_planes + (run - long_runs) * short_planes;
  }
  Index count(int planes) const {
    return planes <= start(long_runs)
               ? ceil_div(planes, long_planes)
               : long_runs + ceil_div(planes - start(long_runs), short_planes);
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
  Runs runs;
  Index step = 0;
  int steps = 0;

  Index blocks() const { return tiling.tiles() * runs.count(end - begin); }
  /// It makes all the steps that its kernel can, on whole packs.
  VICINAL_HOST_DEVICE bool is_whole(int depth) const {
    return steps == depth && !grid.wraps_within_pack;
  }
};

/// One block's part of a launch. Neighbouring blocks take neighbouring tiles of the same planes, so
/// that they find their rims in L2.
struct Run {
  const March* march;
  int row_tile;
  int column_tile;
  int begin;  ///< of the planes that it writes
  int end;

  VICINAL_HOST_DEVICE Run(const March& whole, int block)
      : march(&whole),
        row_tile(block % whole.tiling.tiles() / whole.tiling.columns.tiles),
        column_tile(block % whole.tiling.columns.tiles),
        begin(whole.begin + whole.runs.start(block / whole.tiling.tiles())),
        end(std::min(whole.begin + whole.runs.start(block / whole.tiling.tiles() + 1), whole.end)) {
  }

  VICINAL_HOST_DEVICE int row(int y) const {
    return march->tiling.rows.index(row_tile, y, march->grid.rows);
  }
  VICINAL_HOST_DEVICE int column(int z) const {
    return march->tiling.columns.index(column_tile, z, march->grid.columns);
  }
  VICINAL_HOST_DEVICE bool owns_row(int y) const {
    return march->tiling.rows.owns(row_tile, y, march->grid.rows);
  }
  VICINAL_HOST_DEVICE bool owns_column(int z) const {
    return march->tiling.columns.owns(column_tile, z, march->grid.columns);
  }
  VICINAL_HOST_DEVICE bool writes(int plane) const { return plane >= begin && plane < end; }

  /// It is part of a whole launch, and meets no CPML but the columns'.
  VICINAL_HOST_DEVICE bool is_regular(int depth) const {
    const Grid& grid = march->grid;
    if (!march->is_whole(depth)) return false;
    bool is_clear = grid.plane_starts[end + depth] - grid.plane_starts[begin - depth] ==
                    grid.psi_start[0] * (end - begin + 2 * depth);
    for (int y = 0; y < march->tiling.rows.width; ++y) is_clear &= grid.slots[1][row(y)] < 0;
    return is_clear;
  }
};

/// For comparing tilings: about the time of a plane's step.
double cost_of(const Tiling& tiling, const BlockLimits& limits);

/// The cheapest tiling that fits, if any does. `column_slots` is in host memory. A tile is about
/// `columns` wide, if that is not zero.
std::optional<Tiling> choose_tiling(const Grid& grid, const std::int32_t* column_slots,
                                    int pack_cells, const BlockLimits& limits, int columns = 0);

Runs choose_runs(int planes, const Tiling& tiling, const BlockLimits& limits);

}  // namespace vicinal::fdtd
