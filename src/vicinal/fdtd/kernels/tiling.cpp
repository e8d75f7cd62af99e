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

double cost_of(const Tiling& tiling, const BlockLimits& limits) {
  // A block's barriers cost the same however few its threads, and each row of a tile wastes about
  // a sector of memory at its ends. A trip to memory takes as long as the arithmetic of four steps.
  const int packs = limits.threads / 2 + tiling.rows.width * (tiling.columns.width + 2);
  return (1 + 4.0 / limits.depth) * packs * tiling.tiles();
}

std::optional<Tiling> choose_tiling(const Grid& grid, const std::int32_t* column_slots,
                                    int pack_cells, const BlockLimits& limits, int columns) {
  std::optional<Tiling> best;
  const auto column_rim =
      static_cast<int>(ceil_div(limits.depth, pack_cells)) + (grid.wraps_within_pack ? 1 : 0);
  const int widest = std::min({grid.columns, limits.threads, columns > 0 ? columns : grid.columns});
  for (int width = columns > 0 ? widest : 1; width <= widest; ++width) {
    const std::optional<Cut> cut = cut_axis(grid.columns, width, column_rim);
    if (!cut) continue;
    Tiling tiling{.rows = {.width = limits.threads / cut->width},
                  .columns = *cut,
                  .psi_columns = most_psi_columns(*cut, column_slots, grid.columns),
                  .loss_columns = grid.loss_columns > 1 ? cut->width : 1};
    while (tiling.rows.width > 0 && limits.bytes_for(tiling) > limits.shared_bytes) {
      --tiling.rows.width;
    }
    const std::optional<Cut> rows = cut_axis(grid.rows, tiling.rows.width, limits.depth);
    if (!rows) continue;
    tiling.rows = *rows;
    if (!best || cost_of(tiling, limits) < cost_of(*best, limits)) best = tiling;
  }
  return best;
}

int choose_run_planes(int planes, const Tiling& tiling, const BlockLimits& limits) {
  int best = 0;
  Index least = std::numeric_limits<Index>::max();
  const Index fewest = ceil_div(planes, limits.planes);
  for (Index runs = fewest; runs <= fewest + Index{4} * limits.resident_blocks; ++runs) {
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
