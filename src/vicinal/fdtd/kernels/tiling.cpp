#include "vicinal/fdtd/kernels/tiling.hpp"

#include <algorithm>
#include <limits>

namespace vicinal::fdtd {
namespace {

/// Into the fewest tiles of at most this width, and those as narrow as they can be.
std::optional<Cut> cut_axis(int length, int most, int rim) {
  if (length <= most) return Cut{.tiles = 1, .width = length, .rim = 0};
  if (most <= 2 * rim) return std::nullopt;
  const auto tiles = static_cast<int>(ceil_div(length, most - 2 * rim));
  return Cut{tiles, static_cast<int>(ceil_div(length, tiles)) + 2 * rim, rim};
}

int most_psi_columns(const Cut& cut, const std::int32_t* slots, int columns) {
  int most = 0;
  for (int tile = 0; tile < cut.tiles; ++tile) {
    int count = 0;
    for (int place = 0; place < cut.width; ++place) {
      count += slots[cut.index(tile, place, columns)] >= 0 ? 1 : 0;
    }
    most = std::max(most, count);
  }
  return most;
}

}  // namespace

std::optional<Tiling> choose_tiling(const Grid& grid, const std::int32_t* column_slots,
                                    int pack_cells, const BlockLimits& limits) {
  std::optional<Tiling> best;
  Index least = std::numeric_limits<Index>::max();
  const auto column_rim = static_cast<int>(ceil_div(limits.depth, pack_cells));
  for (int width = 1; width <= std::min(grid.columns, limits.threads); ++width) {
    const std::optional<Cut> columns = cut_axis(grid.columns, width, column_rim);
    if (!columns || columns->width != width) continue;
    const int psi_columns = most_psi_columns(*columns, column_slots, grid.columns);
    Index most_rows = limits.threads / width;
    if (psi_columns > 0) {
      const Index room = limits.shared_bytes - limits.fixed_bytes;
      most_rows = std::min(most_rows, room / (limits.psi_lane_bytes * psi_columns));
    }
    const std::optional<Cut> rows = cut_axis(grid.rows, static_cast<int>(most_rows), limits.depth);
    if (!rows) continue;
    const Tiling tiling{*rows, *columns, psi_columns};
    // A block's barriers cost the same however few its threads, and each row of a tile wastes
    // about a sector of memory at its ends.
    const Index work =
        Index{tiling.tiles()} * (limits.threads / 2 + Index{rows->width} * (width + 4));
    if (work < least) best = tiling;
    least = std::min(least, work);
  }
  return best;
}

int choose_run_planes(int planes, const Tiling& tiling, const BlockLimits& limits) {
  int best = planes;
  Index least = std::numeric_limits<Index>::max();
  for (int runs = 1; runs <= std::min(planes, 4 * limits.resident_blocks); ++runs) {
    const Index length = ceil_div(planes, runs);
    const Index waves = ceil_div(tiling.tiles() * ceil_div(planes, length), limits.resident_blocks);
    // Blocks with sources or a CPML take longer, and one of them may start last.
    const Index time = (4 * waves + 1) * (length + Index{2} * limits.depth);
    if (time < least) best = static_cast<int>(length);
    least = std::min(least, time);
  }
  return best;
}

}  // namespace vicinal::fdtd
