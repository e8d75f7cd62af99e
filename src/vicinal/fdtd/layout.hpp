// Where a rank's cells lie in memory. It takes little room, and tells how much the slab will.
#pragma once

#include <vector>

#include "vicinal/fdtd/kernels/tiling.hpp"
#include "vicinal/fdtd/problem.hpp"
#include "vicinal/halo/partition.hpp"

namespace vicinal::fdtd {

/// The most steps between exchanges, and so the depth of a halo.
inline constexpr int deepest_pass = 4;

class SlabLayout {
 public:
  /// Throws an InputError if there are more ranks than planes.
  SlabLayout(const Problem& problem, int pack_cells, int rank, int ranks);

  /// The slab's axis a is the problem's axis (a + turn) % 3.
  int turn() const { return turn_; }
  const Axis& axis(int a) const { return problem_->axes[(a + turn_) % 3]; }
  int pack_cells() const { return pack_cells_; }
  const Partition& partition() const { return partition_; }

  /// Planes on each side that repeat a neighbour's, or stay zero behind a wall.
  int ghosts() const { return ghosts_; }
  int begin() const { return ghosts_; }
  int end() const { return grid_.planes - ghosts_; }
  /// The problem's index for a plane of the slab, or -1 behind a wall.
  Index plane_index(int plane) const;
  Cell cell(Index plane_index, Index row, Index row_cell) const;

  /// Its sizes. It points to nothing.
  const Grid& grid() const { return grid_; }
  const std::vector<Index>& plane_starts() const { return plane_starts_; }
  const std::vector<std::int32_t>& slots(int a) const { return slots_[a]; }
  std::array<TiledAxis, 3> tiled_axes() const {
    return {{{slots_[0], axis(0).periodic},
             {slots_[1], axis(1).periodic},
             {slots_[2], axis(2).periodic}}};
  }
  Index state_packs() const { return plane_starts_.back(); }
  Index response_packs() const { return grid_.field_stride * 3 * grid_.planes; }

 private:
  /// Numbers those of an axis's packs that lie in a CPML, and gives their count.
  int number_slots(int a, int count);

  const Problem* problem_;
  int pack_cells_;
  int turn_;
  Partition partition_;
  Index first_;
  int ghosts_ = deepest_pass;
  Grid grid_;
  std::vector<Index> plane_starts_;
  std::array<std::vector<std::int32_t>, 3> slots_;
};

}  // namespace vicinal::fdtd
