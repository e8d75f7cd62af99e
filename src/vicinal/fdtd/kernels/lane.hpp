// One thread of the blocked kernel, with a pack of each plane. march.hpp tells how the threads work
// together.
#pragma once

#include "vicinal/fdtd/kernels/pack.hpp"
#include "vicinal/fdtd/kernels/tile_tables.hpp"

namespace vicinal::fdtd {

/// Where a stage is.
struct Stage {
  int number;
  int plane;  ///< of its E; its H is one behind
  int slot;   ///< of that plane in the rings
};

/// The ψ of the planes' and the rows' axes between stages, as [side][plane % depth][axis]. Few
/// threads need it, so it lies apart, in a GPU's local memory.
template <class Memory>
using Carried = BySide<std::array<std::array<Across<typename Memory::Pack>, 2>, Memory::depth>>;

/// `IsRegular` is for a block that `Run::is_regular` accepts.
template <class Memory, bool IsRegular>
class TileLane {
 public:
  using Pack = typename Memory::Pack;
  using Word = typename Pack::Word;

  VICINAL_HOST_DEVICE TileLane(const Run& run, Memory& memory, Carried<Memory>& carried, int thread)
      : run_(run), memory_(&memory), carried_(&carried) {
    tables().fill(thread);
    const Tiling& tiling = run.march->tiling;
    const int height = tiling.rows.width;
    const int width = tiling.columns.width;
    const int y = thread / width;
    const int z = thread % width;
    int layer = y * tiling.psi_columns;
    for (int left = 0; left < z; ++left) layer += grid().slots[2][run.column(left)] >= 0 ? 1 : 0;
    in_column_layer_ = grid().slots[2][run.column(z)] >= 0;
    fetches_losses_ = z < tiling.loss_columns;
    own_ = memory.settled(memory.lane(thread));
    own_ends_ = memory.settled(memory.ends(thread));
    row_ = memory.settled(memory.rows(tiling) + y);
    column_ = memory.settled(memory.columns(tiling) + z);
    layer_ = memory.settled(memory.layer_lanes(tiling) + layer);
    losses_ = memory.settled(memory.loss_lanes(tiling) + (tiling.loss_columns > 1 ? thread : y));
    for (int side = 0; side < 2; ++side) {
      const int way = side == electric ? -1 : 1;
      by_row_[side] = memory.settled(memory.lane((y + way + height) % height * width + z));
      by_column_[side] = memory.settled(memory.ends(y * width + (z + way + width) % width));
    }
  }

  // These start to bring a plane in. What is on its way must fit in L1, so they take turns.

  /// H lags a plane behind, and so does its ψ.
  template <class Team>
  VICINAL_HOST_DEVICE void fetch_gains_and_psi(Team& team, const Stage& next) {
    const Index stride = grid().field_stride;
    const Pack* gain = static_cast<const Pack*>(grid().gains) + stride * 3 * next.plane + place();
    for (int c = 0; c < 3; ++c, gain += stride) {
      if (c == 0 || has(electric, c)) team.fetch(own_->gains[next.slot][c].value, *gain);
    }
    if (!in_column_layer_) return;
    const Index first = psi_place(2, electric, column_->place.slot);
    for (int side = 0; side < 2; ++side) {
      const Pack* psi = source(next.plane - side) + first;
      for (int k = 0; k < 2; ++k) {
        if (!has(1 - side, k)) continue;
        team.fetch(layer_->psi[next.slot][side][k], psi[(2 * side + k) * grid().psi_stride[2]]);
      }
    }
  }

  template <class Team>
  VICINAL_HOST_DEVICE void fetch_field(Team& team, const Stage& next, int side) {
    const Index stride = grid().field_stride;
    const Pack* field = source(next.plane) + stride * 3 * side + place();
    for (int c = 0; c < 3; ++c, field += stride) {
      if (has(side, c)) team.fetch(own_->arriving[3 * side + c].value, *field);
    }
  }

  template <class Team>
  VICINAL_HOST_DEVICE void fetch_losses(Team& team, const Stage& next) {
    if (!fetches_losses_) return;
    const Index stride = grid().loss_stride;
    const Pack* loss = static_cast<const Pack*>(grid().losses) + stride * 3 * next.plane +
                       grid().loss_place(row_->place.index, column_->place.index);
    for (int c = 0; c < 3; ++c, loss += stride) {
if (has(electric, c)) team.fetch((*losses_)[next.slot][c], *loss);
}
  }

  VICINAL_HOST_DEVICE void receive() {
    for (int c = 0; c < 3; ++c) {
      if (has(electric, c)) passing_.e[c] = own_->arriving[c].value;
      if (has(magnetic, c)) passing_.h[c] = own_->arriving[3 + c].value;
    }
  }

  /// Shows the neighbours what their differences need in this stage.
  VICINAL_HOST_DEVICE void publish(const Stage& stage) {
    [[maybe_unused]] auto& faces = own_->faces[stage.number % 2];
    auto& ends = (*own_ends_)[stage.number % 2];
    const Triple<Pack>& e = held_[stage.number].e;
    const Triple<Pack>& h = passing_.h;
    for (int k = 0; k < 2; ++k) {
      if constexpr (!Memory::is_flat) {
        faces[electric][k].value = h[(2 + k) % 3];
        faces[magnetic][k].value = e[(2 + k) % 3];
      }
      if (has(magnetic, k)) {
        ends[electric][k].value = wraps_within_pack() ? h[k].last_of(used_cells()) : h[k].last();
      }
      if (has(electric, k)) ends[magnetic][k].value = e[k].first();
    }
  }

  /// Of the plane that came.
  VICINAL_HOST_DEVICE void update_e(const Stage& stage, bool is_wanted) {
    const auto& gains = own_->gains[stage.slot];
    const Pack first_gain = gains[0].value;
    const Index step = run_.march->step + stage.number;
    const bool has_sources = is_wanted && step < grid().waveform_steps && first_gain.is_marked();
    const int first_source = has_sources ? grid().first_injection(stage.plane, place()) : 0;
    advance_e(passing_.e, curl_for<electric>(stage, passing_.h, held_[stage.number].h),
              {first_gain, gains[1].value, gains[2].value}, (*losses_)[stage.slot]);
    if (has_sources) inject(passing_.e, grid(), first_source, tables().waveforms_of(stage.number));
  }

  /// Of the plane that the stage holds.
  VICINAL_HOST_DEVICE void update_h(const Stage& stage, bool is_wanted) {
    Fields& held = held_[stage.number];
    const bool is_parked = !Memory::is_flat && stage.number < Memory::parked;
    if (is_parked) held.h[0] = own_->first_h[stage.number].value;
    if (is_wanted) advance_h(held.h, curl_for<magnetic>(stage, held.e, passing_.e));
    if (is_parked) own_->first_h[stage.number].value = passing_.h[0];
  }

  /// The plane that the stage held has made its step, and moves on. The one that came stays.
  VICINAL_HOST_DEVICE void pass_on(const Stage& stage) {
    Fields& held = held_[stage.number];
    for (int c = 0; c < 3; ++c) {
      const Pack e = moved(held.e[c]);
      const Pack h = held.h[c];
      held.e[c] = moved(passing_.e[c]);
      held.h[c] = moved(passing_.h[c]);
      passing_.e[c] = e;
      passing_.h[c] = h;
    }
  }

  /// Writes what has left the last stage.
  VICINAL_HOST_DEVICE void store(const Stage& last) {
    if (!owns()) return;
    if (run_.writes(last.plane - 1)) {
      Pack* field = target(last.plane - 1) + place();
      for (int c = 0; c < 6; ++c, field += grid().field_stride) {
        if (has(c / 3, c % 3)) *field = c < 3 ? passing_.e[c] : passing_.h[c - 3];
      }
    }
    if (!in_column_layer_) return;
    const Index first = psi_place(2, electric, column_->place.slot);
    for (int side = 0; side < 2; ++side) {
      if (!run_.writes(last.plane - side)) continue;
      Pack* psi = target(last.plane - side) + first;
      for (int k = 0; k < 2; ++k) {
        if (!has(1 - side, k)) continue;
        psi[(2 * side + k) * grid().psi_stride[2]] = layer_->psi[last.slot][side][k];
      }
    }
  }

 private:
  struct Fields {
    Triple<Pack> e;
    Triple<Pack> h;
  };

  /// What is computed for another component is never stored, and so is compiled away.
  VICINAL_HOST_DEVICE static constexpr bool has(int side, int c) {
    return is_live(Memory::polarization, side, c);
  }
  VICINAL_HOST_DEVICE const Grid& grid() const { return run_.march->grid; }
  VICINAL_HOST_DEVICE TileTables<Memory> tables() const { return {&run_, memory_}; }
  VICINAL_HOST_DEVICE const auto& listed(int plane) const { return tables().plane(plane); }
  VICINAL_HOST_DEVICE bool owns() const {
    return (row_->place.is_owned & column_->place.is_owned) != 0;
  }
  VICINAL_HOST_DEVICE int place() const { return row_->start + column_->place.index; }
  VICINAL_HOST_DEVICE Index psi_place(int axis, int side, int slot) const {
    return grid().psi_place(axis, side, slot, row_->place.index, column_->place.index);
  }
  VICINAL_HOST_DEVICE bool wraps_within_pack() const {
    return !IsRegular && grid().wraps_within_pack;
  }
  VICINAL_HOST_DEVICE int used_cells() const {
    const int column = column_->place.index;
    return column + 1 < grid().columns ? Pack::cells : grid().row_cells - column * Pack::cells;
  }

  VICINAL_HOST_DEVICE const Pack* source(int plane) const {
    return static_cast<const Pack*>(run_.march->from) + listed(plane).start;
  }
  VICINAL_HOST_DEVICE Pack* target(int plane) const {
    return static_cast<Pack*>(run_.march->to) + listed(plane).start;
  }

  /// `beyond` is the same field in the neighbouring plane.
  template <int Side>
  VICINAL_HOST_DEVICE Triple<Pack> curl_for(const Stage& stage, const Triple<Pack>& field,
                                            const Triple<Pack>& beyond) {
    const int plane = stage.plane - Side;
    const auto difference = [&](int c, Pack there) {
      return Side == electric ? field[c] - there : there - field[c];
    };
    Triple<Across<Pack>> along;
    const auto& ends = (*by_column_[Side])[stage.number % 2][Side];
    for (int k = 0; k < 2; ++k) {
      const Word word = ends[k].value;
      along[2][k] = difference(k, Side == electric      ? field[k].before(word)
                                  : wraps_within_pack() ? field[k].after_part(used_cells(), word)
                                                        : field[k].after(word));
    }
    if (in_column_layer_) {
      Across<Pack> psi = layer_->psi[stage.slot][Side];
      absorb(along[2], psi, column_->stretches[Side]);
      for (int k = 0; k < 2; ++k) {
if (has(1 - Side, k)) layer_->psi[stage.slot][Side][k] = psi[k];
}
    }
    const auto& rows = by_row_[Side]->faces[stage.number % 2][Side];
    for (int k = 0; k < 2; ++k) {
along[1][k] = Memory::is_flat ? Pack{} : difference((2 + k) % 3, rows[k].value);
}
    if (!IsRegular && !Memory::is_flat && row_->place.slot >= 0) {
      absorb_along<1, Side>(along[1], stage, row_->place.index, row_->place.slot);
    }
    for (int k = 0; k < 2; ++k) along[0][k] = difference(1 + k, beyond[1 + k]);
    if (!IsRegular && listed(plane + 1).start - listed(plane).start > grid().psi_start[0]) {
      absorb_along<0, Side>(along[0], stage, plane, 0);
    }
    return curl_of<Pack>(along, {Pack::all(listed(plane).metrics[Side]),
                                 Pack::all(row_->metrics[Side]), column_->stretches[Side].metric});
  }

  template <int Axis, int Side>
  VICINAL_HOST_DEVICE void absorb_along(Across<Pack>& differences, const Stage& stage, int index,
                                        int slot) {
    const int plane = stage.plane - Side;
    const Index stride = grid().psi_stride[Axis];
    Across<Pack>& kept = (*carried_)[Side][plane & (Memory::depth - 1)][Axis];
    Across<Pack> psi;
    if (stage.number == 0) {
      const Pack* from = source(plane) + psi_place(Axis, Side, slot);
      psi = {from[0], from[stride]};
    } else {
      psi = kept;
    }
    const PackStretch<Pack>& stretch = grid().template stretch<Pack>(Axis, index, Side);
    absorb(differences, psi,
           {.take = Pack::all(stretch.take.first()), .keep = Pack::all(stretch.keep.first())});
    if (stage.number + 1 < Memory::depth && stage.number + 1 < run_.march->steps) {
      for (int k = 0; k < 2; ++k) {
if (has(1 - Side, (Axis + 1 + k) % 3)) kept[k] = psi[k];
}
    } else if (owns() && run_.writes(plane)) {
      Pack* to = target(plane) + psi_place(Axis, Side, slot);
      for (int k = 0; k < 2; ++k) {
if (has(1 - Side, (Axis + 1 + k) % 3)) to[k * stride] = psi[k];
}
    }
  }

  Run run_;
  Memory* memory_;
  Carried<Memory>* carried_;
  typename Memory::Lane* own_;
  typename Memory::Ends* own_ends_;
  BySide<const typename Memory::Lane*> by_row_;  ///< the neighbours'
  BySide<const typename Memory::Ends*> by_column_;
  typename Memory::LayerLane* layer_;
  typename Memory::LossLane* losses_;
  const typename Memory::Row* row_;
  const typename Memory::Column* column_;
  bool in_column_layer_;
  bool fetches_losses_;

  Fields passing_ = {};
  std::array<Fields, Memory::depth> held_ = {};  ///< each stage's new E and old H
};

}  // namespace vicinal::fdtd
