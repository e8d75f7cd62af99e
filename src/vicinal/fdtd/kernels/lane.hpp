// One thread of the blocked kernel. march.hpp tells how the threads work together.
#pragma once

#include "vicinal/fdtd/kernels/cell.hpp"
#include "vicinal/fdtd/kernels/tiling.hpp"

namespace vicinal::fdtd {

/// A block's shared memory. Only `faces` passes between threads: the rest extends their registers.
template <class PackType, int Depth, int Threads>
struct TileMemory {
  using Pack = PackType;
  static constexpr int depth = Depth;
  static constexpr int threads = Threads;
  /// A plane keeps its place in a ring while it arrives, and then for each stage.
  static constexpr int ring = Depth + 1;
  /// For each thread whose column is in a CPML. An odd number spreads them over the banks.
  static constexpr int psi_packs = 4 * ring + 1;

  template <class T>
  using Each = std::array<T, Threads>;

  struct Faces {
    std::array<Across<Each<Pack>>, 2> for_rows;  ///< by side
    std::array<Across<Each<typename Pack::Word>>, 2> for_columns;
  };

  std::array<Each<Pack>, 6> arriving;
  std::array<std::array<Each<Pack>, 6>, ring> responses;  ///< gains, then losses
  std::array<Faces, 2> faces;  ///< stages take turns, so that one barrier serves each

  VICINAL_HOST_DEVICE Pack* psi() { return reinterpret_cast<Pack*>(this + 1); }

  static BlockLimits limits(Index shared_bytes, int resident_blocks) {
    return {Depth,        Threads,        sizeof(TileMemory), psi_packs * sizeof(Pack),
            shared_bytes, resident_blocks};
  }
};

/// Where a stage is.
struct Stage {
  int number;
  int plane;  ///< of its E; its H is one behind
  int slot;   ///< of that plane in the rings
  int begin;  ///< of the planes that the block is to write
  int end;
};

template <class Memory>
class TileLane {
 public:
  using Pack = typename Memory::Pack;
  /// ψ along planes and rows between stages, as [plane % depth][axis][side]. Few threads need it,
  /// so it lies apart, in a GPU's local memory.
  using Carried = std::array<std::array<std::array<Across<Pack>, 2>, 2>, Memory::depth>;

  VICINAL_HOST_DEVICE TileLane(const March& march, Memory& memory, Carried& carried, int tile,
                               int thread)
      : march_(&march), memory_(&memory), carried_(&carried), thread_(thread) {
    const Grid& grid = march.grid;
    const Cut rows = march.tiling.rows;
    const Cut columns = march.tiling.columns;
    const int y = thread / columns.width;
    const int z = thread % columns.width;
    const int tile_y = tile / columns.tiles;
    const int tile_z = tile % columns.tiles;
    row_ = rows.index(tile_y, y, grid.rows);
    column_ = columns.index(tile_z, z, grid.columns);
    owns_ = rows.owns(tile_y, y, grid.rows) && columns.owns(tile_z, z, grid.columns);
    row_slot_ = grid.slots[1][row_];
    column_slot_ = grid.slots[2][column_];
    psi_lane_ = y * march.tiling.psi_columns;
    for (int left = 0; left < z; ++left) {
      psi_lane_ += grid.slots[2][columns.index(tile_z, left, grid.columns)] >= 0 ? 1 : 0;
    }
    for (int side = 0; side < 2; ++side) {
      const int way = side == electric ? -1 : 1;
      by_row_[side] = (y + way + rows.width) % rows.width * columns.width + z;
      by_column_[side] = y * columns.width + (z + way + columns.width) % columns.width;
      row_metric_[side] = grid.stretch<Pack>(1, row_, side).metric.low;
      column_metric_[side] = grid.stretch<Pack>(2, column_, side).metric;
    }
  }

  /// Starts to bring a plane in. H lags a plane behind, and so does its ψ.
  template <class Team>
  VICINAL_HOST_DEVICE void fetch(Team& team, int plane, int slot) {
    const Grid& grid = march_->grid;
    const Pack* fields = source(plane) + grid.place(row_, column_);
    const Pack* gains = static_cast<const Pack*>(grid.gains) + grid.field_stride * 3 * plane +
                        grid.place(row_, column_);
    const Pack* losses = static_cast<const Pack*>(grid.losses) + grid.loss_stride * 3 * plane +
                         grid.loss_place(row_, column_);
    for (int c = 0; c < 6; ++c) {
      team.fetch(memory_->arriving[c][thread_], fields[c * grid.field_stride]);
    }
    for (int c = 0; c < 3; ++c) {
      team.fetch(memory_->responses[slot][c][thread_], gains[c * grid.field_stride]);
      team.fetch(memory_->responses[slot][3 + c][thread_], losses[c * grid.loss_stride]);
    }
    if (column_slot_ < 0) return;
    for (int side = 0; side < 2; ++side) {
      const Pack* psi = source(plane > 0 ? plane - side : 0) +
                        grid.psi_place(2, side, column_slot_, row_, column_);
      for (int k = 0; k < 2; ++k)
        team.fetch(column_psi(slot, side)[k], psi[k * grid.psi_stride[2]]);
    }
  }

  VICINAL_HOST_DEVICE void receive() {
    for (int c = 0; c < 3; ++c) {
      passing_.e[c] = memory_->arriving[c][thread_];
      passing_.h[c] = memory_->arriving[3 + c][thread_];
    }
  }

  /// Shows the neighbours what their differences need in this stage.
  VICINAL_HOST_DEVICE void publish(const Stage& stage) {
    auto& faces = memory_->faces[stage.number % 2];
    for (int side = 0; side < 2; ++side) {
      const Triple<Pack>& field = side == electric ? passing_.h : held_[stage.number].e;
      faces.for_rows[side][0][thread_] = field[2];
      faces.for_rows[side][1][thread_] = field[0];
      for (int k = 0; k < 2; ++k) {
        faces.for_columns[side][k][thread_] = side == electric ? field[k].high : field[k].low;
      }
    }
  }

  VICINAL_HOST_DEVICE void update_e(const Stage& stage) {
    const Triple<Pack>& h = passing_.h;
    const Triple<Pack>& behind = held_[stage.number].h;
    const auto& responses = memory_->responses[stage.slot];
    const Triple<Pack> gains{responses[0][thread_], responses[1][thread_], responses[2][thread_]};
    advance_e(passing_.e, curl<electric>(stage, h, {h[1] - behind[1], h[2] - behind[2]}), gains,
              {responses[3][thread_], responses[4][thread_], responses[5][thread_]});
    if (gains[0].is_marked()) {
      inject(passing_.e, march_->grid, stage.plane, row_, column_, march_->step + stage.number);
    }
  }

  VICINAL_HOST_DEVICE void update_h(const Stage& stage) {
    const Triple<Pack>& e = held_[stage.number].e;
    const Triple<Pack>& ahead = passing_.e;
    advance_h(held_[stage.number].h, curl<magnetic>(stage, e, {ahead[1] - e[1], ahead[2] - e[2]}));
  }

  /// The plane that the stage held has made its step, and moves on. The one that came stays.
  VICINAL_HOST_DEVICE void pass_on(const Stage& stage) {
    const Fields done = held_[stage.number];
    held_[stage.number] = passing_;
    passing_ = done;
  }

  VICINAL_HOST_DEVICE void store(int plane) {
    if (!owns_) return;
    Pack* fields = target(plane) + march_->grid.place(row_, column_);
    for (int c = 0; c < 3; ++c) {
      fields[c * march_->grid.field_stride] = passing_.e[c];
      fields[(3 + c) * march_->grid.field_stride] = passing_.h[c];
    }
  }

 private:
  struct Fields {
    Triple<Pack> e;
    Triple<Pack> h;
  };

  VICINAL_HOST_DEVICE const Pack* source(int plane) const {
    return static_cast<const Pack*>(march_->from) + march_->grid.plane_starts[plane];
  }
  VICINAL_HOST_DEVICE Pack* target(int plane) const {
    return static_cast<Pack*>(march_->to) + march_->grid.plane_starts[plane];
  }
  VICINAL_HOST_DEVICE Pack* column_psi(int slot, int side) const {
    return memory_->psi() + (psi_lane_ * Memory::psi_packs + 4 * slot + 2 * side);
  }

  template <int Side>
  VICINAL_HOST_DEVICE Triple<Pack> curl(const Stage& stage, const Triple<Pack>& field,
                                        const Across<Pack>& along_planes) {
    const Grid& grid = march_->grid;
    const auto& faces = memory_->faces[stage.number % 2];
    const auto by_row = [&](int k, Pack here) {
      const Pack there = faces.for_rows[Side][k][by_row_[Side]];
      return Side == electric ? here - there : there - here;
    };
    const auto by_column = [&](int k) {
      const auto word = faces.for_columns[Side][k][by_column_[Side]];
      return Side == electric ? field[k] - field[k].before(word) : field[k].after(word) - field[k];
    };
    Triple<Across<Pack>> along{
        {along_planes, {by_row(0, field[2]), by_row(1, field[0])}, {by_column(0), by_column(1)}}};
    const int plane = stage.plane - Side;
    absorb_along<0, Side>(along[0], stage, plane, grid.slots[0][plane]);
    absorb_along<1, Side>(along[1], stage, row_, row_slot_);
    absorb_along<2, Side>(along[2], stage, column_, column_slot_);
    return curl_of(along, {grid.stretch<Pack>(0, plane, Side).metric,
                           {row_metric_[Side], row_metric_[Side]},
                           column_metric_[Side]});
  }

  template <int Axis, int Side>
  VICINAL_HOST_DEVICE void absorb_along(Across<Pack>& differences, const Stage& stage, int index,
                                        int slot) {
    if (slot < 0) return;
    const Grid& grid = march_->grid;
    const int plane = stage.plane - Side;
    const Index stride = grid.psi_stride[Axis];
    Pack* kept = Axis == 2 ? column_psi(stage.slot, Side)
                           : (*carried_)[plane & (Memory::depth - 1)][Axis % 2][Side].data();
    const auto place = [&] { return grid.psi_place(Axis, Side, slot, row_, column_); };
    Across<Pack> psi;
    if (Axis != 2 && stage.number == 0) {
      psi = {source(plane)[place()], source(plane)[place() + stride]};
    } else {
      psi = {kept[0], kept[1]};
    }
    absorb(differences, psi, grid.stretch<Pack>(Axis, index, Side));
    if (stage.number + 1 < march_->steps) {
      for (int k = 0; k < 2; ++k) kept[k] = psi[k];
    } else if (owns_ && plane >= stage.begin && plane < stage.end) {
      for (int k = 0; k < 2; ++k) target(plane)[place() + k * stride] = psi[k];
    }
  }

  const March* march_;
  Memory* memory_;
  Carried* carried_;
  int thread_;
  int row_;
  int column_;
  bool owns_;
  int row_slot_;
  int column_slot_;
  int psi_lane_;
  std::array<int, 2> by_row_;  ///< for each side, the neighbour's thread
  std::array<int, 2> by_column_;
  std::array<typename Pack::Word, 2> row_metric_;
  std::array<Pack, 2> column_metric_;
  Fields passing_ = {};
  std::array<Fields, Memory::depth> held_ = {};  ///< each stage's new E and old H
};

}  // namespace vicinal::fdtd
