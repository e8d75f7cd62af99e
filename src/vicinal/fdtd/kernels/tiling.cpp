#include "vicinal/fdtd/kernels/tiling.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>

namespace vicinal::fdtd {
namespace {

struct Rims {
  int at_cut;
  int at_end;  ///< beyond the last index
  int at_start;
};

/// Into strips that are each as wide as `fits` allows. It is empty if one could own nothing.
template <class Fits>
std::vector<Strip> cut_axis(const std::vector<std::int32_t>& slots, Rims rims, const Fits& fits) {
  const auto length = static_cast<int>(slots.size());
  const auto grown = [&](Strip strip) {
    strip.in_layer += slots[strip.index(strip.count++, length)] >= 0 ? 1 : 0;
    return strip;
  };
  const auto widest = [&](Strip strip, int end) {
    while (strip.first + strip.count < end && fits(grown(strip))) strip = grown(strip);
    return strip;
  };
  if (const Strip whole = widest({.own_end = length}, length); whole.count == length) {
    return {whole};
  }
  if (length < rims.at_cut) return {};

  std::vector<Strip> strips;
  for (int next = 0; next < length; next = strips.back().first + strips.back().own_end) {
    const int first = next == 0 ? -rims.at_start : next - rims.at_cut;
    Strip strip = widest({.first = first, .own_begin = next - first}, length + rims.at_end);
    const bool is_last = first + strip.count == length + rims.at_end;
    strip.own_end = is_last ? length - first : strip.count - rims.at_cut;
    if (strip.own_end <= strip.own_begin) return {};
    strips.push_back(strip);
  }
  return strips;
}

/// Nothing crosses a wall, so a rim there only holds the wall's own zeros.
Rims rims_of(const TiledAxis& axis, int rim, bool ends_in_zeros) {
  return axis.is_periodic ? Rims{rim, rim, rim} : Rims{rim, ends_in_zeros ? 0 : 1, 0};
}

struct TiledPlane {
  const Grid& grid;
  const std::array<TiledAxis, 3>& axes;
  int pack_cells;
  const BlockLimits& limits;
};

/// Of at most that many columns. It is empty if some part of the plane fits in none.
std::vector<Tile> tiles_of(const TiledPlane& plane, int width, bool has_plane_layer) {
  const auto column_rim = static_cast<int>(ceil_div(plane.limits.depth, plane.pack_cells)) +
                          (plane.grid.wraps_within_pack ? 1 : 0);
  const Rims column_rims =
      rims_of(plane.axes[2], column_rim, plane.grid.row_cells % plane.pack_cells != 0);
  const auto is_narrow = [width](const Strip& strip) { return strip.count <= width; };
  std::vector<Tile> tiles;
  for (const Strip& across : cut_axis(plane.axes[2].slots, column_rims, is_narrow)) {
    const auto fits = [&](const Strip& rows) {
      const Tile tile{rows, across, has_plane_layer};
      return tile.threads() <= plane.limits.threads &&
             plane.limits.bytes_for(tile, plane.grid) <= plane.limits.shared_bytes;
    };
    const auto all =
        cut_axis(plane.axes[1].slots, rims_of(plane.axes[1], plane.limits.depth, false), fits);
    if (all.empty()) return {};
    for (const Strip& rows : all) tiles.push_back({rows, across, has_plane_layer});
  }
  // Neighbours run together, so that they find their rims in L2.
  std::ranges::stable_sort(tiles, {}, [](const Tile& tile) { return tile.rows.first; });
  return tiles;
}

}  // namespace

Index BlockLimits::bytes_for(const Tile& tile, const Grid& grid) const {
  return fixed_bytes + warp_bytes * tile.warps() + layer_lane_bytes * tile.layer_lanes() +
         loss_lane_bytes * tile.loss_lanes(grid) + row_bytes * tile.rows.count +
         column_bytes * tile.columns.count + (tile.has_plane_layer ? plane_layer_bytes : 0);
}

std::optional<Tiling> Tiling::choose(const Grid& grid, const std::array<TiledAxis, 3>& axes,
                                     int pack_cells, const BlockLimits& limits, int columns) {
  const Index plane_packs = grid.psi_start[0] + 4 * grid.psi_stride[0];
  if (plane_packs * March::pack_bytes > std::numeric_limits<unsigned>::max()) return std::nullopt;

  Tiling tiling;
  tiling.limits_ = limits;
  const auto cheapest = [&](bool has_plane_layer) {
    std::vector<Tile> best;
    for (int width = std::min({grid.columns, limits.threads, columns > 0 ? columns : grid.columns});
         width > 0 && (columns == 0 || best.empty()); --width) {
      std::vector<Tile> tiles = tiles_of({grid, axes, pack_cells, limits}, width, has_plane_layer);
      if (tiles.empty() || (!best.empty() && tiling.cost_of(best) <= tiling.cost_of(tiles))) {
        continue;
      }
      best = std::move(tiles);
    }
    return best;
  };
  tiling.inner_ = cheapest(false);
  tiling.is_outer_.resize(grid.planes);
  for (int plane = 0; plane < grid.planes; ++plane) {
    if (axes[0].slots[plane] < 0) continue;
    std::fill(tiling.is_outer_.begin() + std::max(plane - limits.depth, 0),
              tiling.is_outer_.begin() + std::min(plane + limits.depth + 1, grid.planes), true);
  }
  const bool has_outer = std::ranges::max(axes[0].slots) >= 0;
  if (has_outer) tiling.outer_ = cheapest(true);
  if (tiling.inner_.empty() || (has_outer && tiling.outer_.empty())) return std::nullopt;
  return tiling;
}

double Tiling::cost_of(const Tile& tile) const {
  // A block's barriers cost the same however few its threads, and each row of a tile wastes about
  // a sector of memory at its ends. A trip to memory takes as long as the arithmetic of four steps.
  const int packs = limits_.threads / 2 + tile.rows.count * (tile.columns.count + 2) +
                    (tile.layer_lanes(0) + tile.layer_lanes(1)) / 2;
  return (1 + 4.0 / limits_.depth) * packs;
}

double Tiling::cost_of(const std::vector<Tile>& tiles) const {
  double sum = 0;
  for (const Tile& tile : tiles) sum += cost_of(tile);
  return sum;
}

// Long runs waste less on their ends, and short ones less on the last wave of blocks. So the long
// ones come first.
std::vector<Tile> Tiling::blocks(int begin, int end, int length, int short_runs) const {
  constexpr int long_weight = 3;
  std::vector<std::pair<int, int>> runs;
  for (int first = begin, last = begin; first < end; first = last) {
    while (last < end && is_outer_[last] == is_outer_[first]) ++last;
    const Index long_weights = long_weight * ceil_div(last - first, length);
    const Index weights = long_weights + (is_outer_[first] ? 0 : short_runs);
    const auto start = [&](Index weight) {
      return first + static_cast<int>((last - first) * weight / weights);
    };
    for (Index weight = 0, next = 0; weight < weights; weight = next) {
      next += weight < long_weights ? long_weight : 1;
      if (start(weight) < start(next)) runs.emplace_back(start(weight), start(next));
    }
  }
  std::ranges::stable_sort(runs, std::greater(), [](auto run) { return run.second - run.first; });
  std::vector<Tile> all;
  for (const auto& [first, last] : runs) {
    for (Tile tile : is_outer_[first] ? outer_ : inner_) {
      tile.begin = first;
      tile.end = last;
      all.push_back(tile);
    }
  }
  return all;
}

double Tiling::time_of(const std::vector<Tile>& blocks) const {
  std::priority_queue<double, std::vector<double>, std::greater<>> ends(
      std::greater<>(), std::vector<double>(limits_.resident_blocks));
  double last = 0;
  for (const Tile& tile : blocks) {
    const double start = ends.top();
    const double time = cost_of(tile) * (tile.end - tile.begin + 2 * limits_.depth + 1);
    ends.pop();
    ends.push(start + time);
    // Any block may have sources, and take longer.
    last = std::max(last, start + 1.4 * time);
  }
  return last;
}

std::vector<Tile> Tiling::blocks(int begin, int end, int planes) const {
  if (planes > 0) return blocks(begin, end, std::min(planes, limits_.planes), 0);
  std::vector<Tile> best;
  double least = std::numeric_limits<double>::infinity();
  for (int length = limits_.planes; length > 0; length -= 1 + length / 16) {
    for (const int short_runs : {0, 1, 2, 3, 5}) {
      std::vector<Tile> tried = blocks(begin, end, length, short_runs);
      const double time = time_of(tried);
      if (time > 1.5 * least && std::ssize(tried) > 4 * Index{limits_.resident_blocks}) return best;
      if (time < least) best = std::move(tried);
      least = std::min(least, time);
    }
  }
  return best;
}

}  // namespace vicinal::fdtd
