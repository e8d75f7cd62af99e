#include "vicinal/fdtd/kernels/tiling.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>
#include <vector>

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

/// In turns of a block's loop, if each block starts when a place is free.
double time_of(const Runs& runs, int planes, const Tiling& tiling, const BlockLimits& limits) {
  std::priority_queue<double, std::vector<double>, std::greater<>> ends(
      std::greater<>(), std::vector<double>(limits.resident_blocks));
  double last = 0;
  for (int run = 0; run < runs.count(planes); ++run) {
    const int turns =
        std::min(runs.start(run + 1), planes) - runs.start(run) + 2 * limits.depth + 1;
    for (int tile = 0; tile < tiling.tiles(); ++tile) {
      const double start = ends.top();
      ends.pop();
      ends.push(start + turns);
      // Any block may have sources or a CPML, and take longer.
      last = std::max(last, start + 1.3 * turns);
    }
  }
  return last;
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

Runs choose_runs(int planes, const Tiling& tiling, const BlockLimits& limits) {
  Runs best;
  double least = std::numeric_limits<double>::infinity();
  for (int length = std::min(planes, limits.planes); length > 0; length -= 1 + length / 16) {
    const int most = planes / length;
    const auto in_a_wave = static_cast<int>(ceil_div(limits.resident_blocks, tiling.tiles()));
    for (const int long_runs : {most, most - in_a_wave / 2, most - in_a_wave}) {
      for (const int parts : {1, 2, 3, 4}) {
        Runs runs{length, std::max(long_runs, 0)};
        const int rest = planes - runs.start(runs.long_runs);
        const Index short_runs = std::max<Index>(1, ceil_div(Index{rest} * parts, length));
        runs.short_planes = static_cast<int>(std::max<Index>(1, ceil_div(rest, short_runs)));
        const double time = time_of(runs, planes, tiling, limits);
        if (time < least) best = runs;
        least = std::min(least, time);
      }
    }
  }
  return best;
}

}  // namespace vicinal::fdtd
