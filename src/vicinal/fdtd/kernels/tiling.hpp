// How the blocked kernel's work is cut: into tiles of rows and columns, and runs of planes.
//
// A thread in a CPML keeps its ψ in shared memory, so tiles there are smaller.
#pragma once

#include <optional>
#include <vector>

#include "vicinal/fdtd/kernels/tile.hpp"

namespace vicinal::fdtd {

/// A launch in a user's words. As a wish, what is zero is left to the solver.
struct TileShape {
  int depth = 0;  ///< steps in one pass
  int rows = 0;   ///< with the rims. It follows from the rest, and cannot be wished for.
  int columns = 0;
  int planes = 0;
};

/// What a compiled kernel and its device can take.
struct BlockLimits {
  Polarization polarization = Polarization::both;
  int depth = 0;  ///< steps in one pass
  int threads = 0;
  int planes = 0;              ///< in a run
  Index fixed_bytes = 0;       ///< of shared memory that any block needs
  Index warp_bytes = 0;        ///< and more for each warp
  Index layer_lane_bytes = 0;  ///< and for each thread and axis in a CPML
  Index loss_lane_bytes = 0;   ///< and for each that has losses of its own
  Index row_bytes = 0;
  Index column_bytes = 0;
  Index plane_layer_bytes = 0;
  Index shared_bytes = 0;   ///< that a block may have
  int resident_blocks = 1;  ///< on the whole device

  Index bytes_for(const Tile& tile, const Grid& grid) const;
};

/// For each axis of a slab: its indices' places in a CPML, and whether it wraps round.
struct TiledAxis {
  std::vector<std::int32_t> slots;
  bool is_periodic;
};

class Tiling {
 public:
  /// The cheapest that fits, if any does. A tile is at most `columns` wide, if that is not zero.
  static std::optional<Tiling> choose(const Grid& grid, const std::array<TiledAxis, 3>& axes,
                                      int pack_cells, const BlockLimits& limits, int columns = 0);

  /// About the time of a plane's step, for comparing tilings.
  double cost() const { return cost_of(inner_); }
  /// In the order in which they should start. Runs have at most `planes`, if that is not zero.
  std::vector<Tile> blocks(int begin, int end, int planes = 0) const;

 private:
  double cost_of(const Tile& tile) const;
  double cost_of(const std::vector<Tile>& tiles) const;
  std::vector<Tile> blocks(int begin, int end, int length, int short_runs) const;
  double time_of(const std::vector<Tile>& blocks) const;

  BlockLimits limits_;
  std::vector<Tile> inner_;
  std::vector<Tile> outer_;     ///< for the planes that are near a CPML
  std::vector<bool> is_outer_;  ///< for each plane
};

}  // namespace vicinal::fdtd
