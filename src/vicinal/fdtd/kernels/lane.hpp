// One thread of the blocked kernel: a pack in each of a few neighbouring rows. march.hpp tells how
// the threads work together.
#pragma once

#include "vicinal/fdtd/kernels/pack.hpp"
#include "vicinal/fdtd/kernels/tile_memory.hpp"

namespace vicinal::fdtd {

/// Where a stage is.
struct Stage {
  int number;
  int plane;  ///< of its E; its H is one behind
  int slot;   ///< of that plane in the rings
  int begin;  ///< of the planes that the block is to write
  int end;

  VICINAL_HOST_DEVICE bool writes(int some_plane) const {
    return some_plane >= begin && some_plane < end;
  }
};

template <class Memory>
class TileLane {
 public:
  using Pack = typename Memory::Pack;
  using Word = typename Pack::Word;
  static constexpr int rows = Memory::lane_rows;
  template <class T>
  using ByRow = std::array<T, rows>;
  /// For the planes' axis and the rows'.
  using Outer = std::array<Across<Pack>, 2>;
  /// Their ψ between stages, as [side][row][plane % depth]. Few threads need it, so it lies apart,
  /// in a GPU's local memory.
  using Carried = std::array<ByRow<std::array<Outer, Memory::depth>>, 2>;

  VICINAL_HOST_DEVICE TileLane(const March& march, Memory& memory, Carried& carried, int tile,
                               int thread)
      : march_(&march), memory_(&memory), carried_(&carried), thread_(thread) {
    const Grid& grid = march.grid;
    const Tiling& tiling = march.tiling;
    const int width = tiling.columns.width;
    const int y = thread / width;
    const int z = thread % width;
    const int tile_y = tile / tiling.columns.tiles;
    const int tile_z = tile % tiling.columns.tiles;
    first_row_ = tiling.rows.index(tile_y, y * rows, grid.rows);
    column_ = tiling.columns.index(tile_z, z, grid.columns);
    for (int r = 0; r < rows; ++r) {
      const bool owns = tiling.rows.owns(tile_y, y * rows + r, grid.rows) &&
                        tiling.columns.owns(tile_z, z, grid.columns);
      flags_ |= (owns ? owns_first_row << r : 0) | (grid.slots[1][row(r)] >= 0 ? in_row_layer : 0);
    }
    flags_ |= z < tiling.loss_columns ? fetches_losses : 0;
    losses_ = memory.loss_lanes(tiling) + (tiling.loss_columns > 1 ? thread : y);
    column_slot_ = grid.slots[2][column_];
    layer_ = memory.layer_lanes() + y * tiling.psi_columns;
    for (int left = 0; left < z; ++left) {
      layer_ += grid.slots[2][tiling.columns.index(tile_z, left, grid.columns)] >= 0 ? 1 : 0;
    }
    for (int side = 0; side < 2; ++side) {
      const int way = side == electric ? -1 : 1;
      by_row_[side] = (y + way + tiling.thread_rows()) % tiling.thread_rows() * width + z;
      by_column_[side] = y * width + (z + way + width) % width;
      for (int r = 0; r < rows; ++r) {
        memory.row_metrics[side][r][thread] = grid.stretch<Pack>(1, row(r), side).metric.low;
      }
      const PackStretch<Pack>& stretch = grid.stretch<Pack>(2, column_, side);
      memory.column_metrics[side][thread] = stretch.metric;
      if (column_slot_ >= 0) layer_->take_and_keep[side] = {{stretch.take, stretch.keep}};
    }
  }

  /// Starts to bring one row of a plane in. H lags a plane behind, and so does its ψ.
  template <class Team>
  VICINAL_HOST_DEVICE void fetch(Team& team, int plane, int slot, int r) {
    const Grid& grid = march_->grid;
    const Pack* field = source(plane) + place(r);
    for (int c = 0; c < 6; ++c, field += grid.field_stride) {
      team.fetch(memory_->arriving[r][c][thread_], *field);
    }
    const Pack* gain =
        static_cast<const Pack*>(grid.gains) + grid.field_stride * 3 * plane + place(r);
    for (int c = 0; c < 3; ++c, gain += grid.field_stride) {
      team.fetch(memory_->gains[slot][r][c][thread_], *gain);
    }
    if ((flags_ & fetches_losses) != 0) {
      const Pack* losses = static_cast<const Pack*>(grid.losses) + grid.loss_stride * 3 * plane +
                           grid.loss_place(row(r), column_);
      for (int c = 0; c < 3; ++c) team.fetch((*losses_)[slot][r][c], losses[c * grid.loss_stride]);
    }
    if (column_slot_ < 0) return;
    for (int side = 0; side < 2; ++side) {
      const Pack* psi = source(plane > 0 ? plane - side : 0) + psi_place(2, side, column_slot_, r);
      for (int k = 0; k < 2; ++k) {
        team.fetch(layer_->psi[slot][side][r].packs[k], psi[k * grid.psi_stride[2]]);
      }
    }
  }

  VICINAL_HOST_DEVICE void receive() {
    for (int r = 0; r < rows; ++r) {
      for (int c = 0; c < 3; ++c) {
        passing_.e[r][c] = memory_->arriving[r][c][thread_];
        passing_.h[r][c] = memory_->arriving[r][3 + c][thread_];
      }
    }
  }

  /// Shows the neighbours what their differences need in this stage. It reads the planes' tables
  /// too, since the barrier that follows hides the wait.
  VICINAL_HOST_DEVICE void publish(const Stage& stage) {
    auto& faces = memory_->faces[stage.number % 2];
    for (int side = 0; side < 2; ++side) {
      const int plane = stage.plane - side;
      plane_metrics_[side] = march_->grid.stretch<Pack>(0, plane, side).metric.low;
      plane_slots_[side] = march_->grid.slots[0][plane];
      const Field& field = side == electric ? passing_.h : held_[stage.number].e;
      for (int k = 0; k < 2; ++k) {
        faces.for_rows[side][k][thread_] = field[side == electric ? rows - 1 : 0][(2 + k) % 3];
        for (int r = 0; r < rows; ++r) {
          faces.for_columns[side][r][k][thread_] =
              side == electric ? field[r][k].high : field[r][k].low;
        }
      }
    }
  }

  /// E of the plane that came, or H of the one that the stage holds.
  template <int Side>
  VICINAL_HOST_DEVICE void update(const Stage& stage) {
    const ByRow<Across<Pack>> along_columns = column_differences<Side>(stage);
    // Two copies leave the common one without a branch, so that its rows' work interleaves.
    if (plane_slots_[Side] >= 0 || (flags_ & in_row_layer) != 0) {
      update_rows<Side, true>(stage, along_columns);
    } else {
      update_rows<Side, false>(stage, along_columns);
    }
    for (int r = 0; Side == electric && r < rows; ++r) {
      if (!memory_->gains[stage.slot][r][0][thread_].is_marked()) continue;
      inject(passing_.e[r], march_->grid, stage.plane, place(r), march_->step + stage.number);
    }
  }

  /// The plane that the stage held has made its step, and moves on. The one that came stays.
  VICINAL_HOST_DEVICE void pass_on(const Stage& stage) {
    Fields& held = held_[stage.number];
    for (int r = 0; r < rows; ++r) {
      for (int c = 0; c < 3; ++c) {
        trade(held.e[r][c], passing_.e[r][c]);
        trade(held.h[r][c], passing_.h[r][c]);
      }
    }
  }

  /// Writes what has left the last stage.
  VICINAL_HOST_DEVICE void store(const Stage& last) {
    const Index stride = march_->grid.field_stride;
    if (last.writes(last.plane - 1)) {
      Pack* const state = target(last.plane - 1);
      for (int r = 0; r < rows; ++r) {
        if (!owns(r)) continue;
        Pack* field = state + place(r);
        for (int c = 0; c < 6; ++c, field += stride) {
          *field = c < 3 ? passing_.e[r][c] : passing_.h[r][c - 3];
        }
      }
    }
    if (column_slot_ < 0) return;
    store_column_psi(last, electric);
    store_column_psi(last, magnetic);
  }

 private:
  using Field = ByRow<Triple<Pack>>;

  struct Fields {
    Field e;
    Field h;
  };

  // Registers are scarce, so these share one.
  static constexpr int in_row_layer = 1;
  static constexpr int fetches_losses = 2;
  static constexpr int owns_first_row = 4;

  VICINAL_HOST_DEVICE const Pack* source(int plane) const {
    return static_cast<const Pack*>(march_->from) + march_->grid.plane_starts[plane];
  }
  VICINAL_HOST_DEVICE Pack* target(int plane) const {
    return static_cast<Pack*>(march_->to) + march_->grid.plane_starts[plane];
  }

  VICINAL_HOST_DEVICE bool owns(int r) const { return (flags_ & owns_first_row << r) != 0; }
  VICINAL_HOST_DEVICE int row(int r) const {
    return first_row_ + r - (r > 0 && first_row_ + r >= march_->grid.rows ? march_->grid.rows : 0);
  }
  VICINAL_HOST_DEVICE Index place(int r) const { return march_->grid.place(row(r), column_); }
  VICINAL_HOST_DEVICE Index psi_place(int axis, int side, int slot, int r) const {
    return march_->grid.psi_place(axis, side, slot, row(r), column_);
  }

  VICINAL_HOST_DEVICE void store_column_psi(const Stage& last, int side) {
    if (!last.writes(last.plane - side)) return;
    Pack* const state = target(last.plane - side);
    for (int r = 0; r < rows; ++r) {
      if (!owns(r)) continue;
      const auto psi = layer_->psi[last.slot][side][r];
      Pack* first = state + psi_place(2, side, column_slot_, r);
      for (int k = 0; k < 2; ++k) first[k * march_->grid.psi_stride[2]] = psi.packs[k];
    }
  }

  template <int Side>
  VICINAL_HOST_DEVICE ByRow<Across<Pack>> column_differences(const Stage& stage) {
    const Field& field = Side == electric ? passing_.h : held_[stage.number].e;
    const auto& faces = memory_->faces[stage.number % 2].for_columns[Side];
    ByRow<Across<Pack>> differences;
    for (int r = 0; r < rows; ++r) {
      for (int k = 0; k < 2; ++k) {
        const Pack here = field[r][k];
        const Word word = faces[r][k][by_column_[Side]];
        differences[r][k] = Side == electric ? here - here.before(word) : here.after(word) - here;
      }
    }
    if (column_slot_ < 0) return differences;
    const auto rates = layer_->take_and_keep[Side];
    for (int r = 0; r < rows; ++r) {
      auto psi = layer_->psi[stage.slot][Side][r];
      absorb(differences[r], psi.packs, {.take = rates.packs[0], .keep = rates.packs[1]});
      layer_->psi[stage.slot][Side][r] = psi;
    }
    return differences;
  }

  template <int Side>
  VICINAL_HOST_DEVICE Outer outer_differences(const Stage& stage, int r) const {
    const Fields& held = held_[stage.number];
    const Field& field = Side == electric ? passing_.h : held.e;
    const Field& other_plane = Side == electric ? held.h : passing_.e;
    const auto& faces = memory_->faces[stage.number % 2].for_rows[Side];
    const auto difference = [&](int c, Pack there) {
      return Side == electric ? field[r][c] - there : there - field[r][c];
    };
    const int beside = Side == electric ? r - 1 : r + 1;
    Outer differences;
    for (int k = 0; k < 2; ++k) {
      const int c = (2 + k) % 3;
      differences[0][k] = difference(1 + k, other_plane[r][1 + k]);
      differences[1][k] =
          difference(c, beside >= 0 && beside < rows ? field[beside][c] : faces[k][by_row_[Side]]);
    }
    return differences;
  }

  template <int Side, bool InLayer>
  VICINAL_HOST_DEVICE void update_rows(const Stage& stage,
                                       const ByRow<Across<Pack>>& along_columns) {
    const Pack by_column = memory_->column_metrics[Side][thread_];
    for (int r = 0; r < rows; ++r) {
      Outer outer = outer_differences<Side>(stage, r);
      if constexpr (InLayer) {
        absorb_along<0, Side>(outer[0], stage, r, stage.plane - Side, plane_slots_[Side]);
        absorb_along<1, Side>(outer[1], stage, r, row(r), march_->grid.slots[1][row(r)]);
      }
      const Word by_plane = plane_metrics_[Side];
      const Word by_row = memory_->row_metrics[Side][r][thread_];
      const Triple<Pack> curl =
          curl_of<Pack>({outer[0], outer[1], along_columns[r]},
                        {Pack{by_plane, by_plane}, {by_row, by_row}, by_column});
      if constexpr (Side == electric) {
        const auto& gains = memory_->gains[stage.slot][r];
        advance_e(passing_.e[r], curl, {gains[0][thread_], gains[1][thread_], gains[2][thread_]},
                  (*losses_)[stage.slot][r]);
      } else {
        advance_h(held_[stage.number].h[r], curl);
      }
    }
  }

  template <int Axis, int Side>
  VICINAL_HOST_DEVICE void absorb_along(Across<Pack>& differences, const Stage& stage, int r,
                                        int index, int slot) {
    if (slot < 0) return;
    const int plane = stage.plane - Side;
    const Index stride = march_->grid.psi_stride[Axis];
    Across<Pack>& kept = (*carried_)[Side][r][plane & (Memory::depth - 1)][Axis];
    Across<Pack> psi;
    if (stage.number == 0) {
      const Pack* from = source(plane) + psi_place(Axis, Side, slot, r);
      psi = {from[0], from[stride]};
    } else {
      psi = kept;
    }
    absorb(differences, psi, march_->grid.stretch<Pack>(Axis, index, Side));
    if (stage.number + 1 < Memory::depth && stage.number + 1 < march_->steps) {
      kept = psi;
    } else if (owns(r) && stage.writes(plane)) {
      Pack* to = target(plane) + psi_place(Axis, Side, slot, r);
      for (int k = 0; k < 2; ++k) to[k * stride] = psi[k];
    }
  }

  const March* march_;
  Memory* memory_;
  Carried* carried_;
  typename Memory::LayerLane* layer_;
  typename Memory::LossLane* losses_;
  int thread_;
  int first_row_;
  int column_;
  int column_slot_;
  int flags_ = 0;
  // By side.
  std::array<int, 2> by_row_;  ///< the neighbour's thread
  std::array<int, 2> by_column_;
  std::array<int, 2> plane_slots_ = {};
  std::array<Word, 2> plane_metrics_ = {};

  Fields passing_ = {};
  std::array<Fields, Memory::depth> held_ = {};  ///< each stage's new E and old H
};

}  // namespace vicinal::fdtd
