// One thread of the blocked kernel, with a pack of each plane. march.hpp tells how the threads work
// together.
#pragma once

#include "vicinal/fdtd/kernels/pack.hpp"
#include "vicinal/fdtd/kernels/tile_memory.hpp"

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
      : run_(run), memory_(&memory), carried_(&carried), own_(memory.lane(thread)) {
    const Tiling& tiling = run.march->tiling;
    const int height = tiling.rows.width;
    const int width = tiling.columns.width;
    const int y = thread / width;
    const int z = thread % width;
    row_ = run.row(y);
    column_ = run.column(z);
    row_slot_ = grid().slots[1][row_];
    column_slot_ = grid().slots[2][column_];
    const auto place_if = [](bool has, Index place) { return has ? static_cast<int>(place) : -1; };
    const Index place = grid().place(row_, column_);
    own_->places.value = {place_if(true, place),
                          place_if(column_slot_ >= 0, psi_place(2, electric, column_slot_)),
                          place_if(z < tiling.loss_columns, grid().loss_place(row_, column_)),
                          place_if(run.owns(y, z), place)};
    losses_ = memory.loss_lanes(tiling) + (tiling.loss_columns > 1 ? thread : y);
    layer_ = memory.layer_lanes(tiling) + y * tiling.psi_columns;
    for (int left = 0; column_slot_ >= 0 && left < z; ++left) {
      layer_ += grid().slots[2][run.column(left)] >= 0 ? 1 : 0;
    }
    column_metrics_ = memory.column_metrics(tiling) + z;
    for (int side = 0; side < 2; ++side) {
      const int way = side == electric ? -1 : 1;
      by_row_[side] = memory.lane((y + way + height) % height * width + z);
      by_column_[side] = memory.lane(y * width + (z + way + width) % width);
      row_metrics_[side] = grid().template stretch<Pack>(1, row_, side).metric.first();
      const PackStretch<Pack>& stretch = grid().template stretch<Pack>(2, column_, side);
      if (y == 0) column_metrics_[side * width] = stretch.metric;
      if (column_slot_ < 0) continue;
      layer_->take[side] = stretch.take;
      layer_->keep[side] = stretch.keep;
    }
    for (int plane = first_plane() + thread; plane <= run.end + Memory::depth;
         plane += tiling.threads()) {
      list_plane(plane);
    }
  }

  // These start to bring a plane in. All at once, their addresses would not fit in the registers.

  /// H lags a plane behind, and so does its ψ.
  template <class Team>
  VICINAL_HOST_DEVICE void fetch_gains_and_psi(Team& team, const Stage& next) {
    const auto places = own_->places.value;
    const Index stride = grid().field_stride;
    const Pack* gain =
        static_cast<const Pack*>(grid().gains) + stride * 3 * next.plane + places.field;
    for (int c = 0; c < 3; ++c, gain += stride) team.fetch(own_->gains[next.slot][c].value, *gain);
    for (int side = 0; places.psi >= 0 && side < 2; ++side) {
      const Pack* psi = source(next.plane - side) + places.psi;
      for (int k = 0; k < 2; ++k) {
        team.fetch(layer_->psi[next.slot][side][k], psi[(2 * side + k) * grid().psi_stride[2]]);
      }
    }
  }

  template <class Team>
  VICINAL_HOST_DEVICE void fetch_fields(Team& team, const Stage& next) {
    const Pack* field = source(next.plane) + own_->places.value.field;
    for (int c = 0; c < 6; ++c, field += grid().field_stride) {
      team.fetch(own_->arriving[c].value, *field);
    }
  }

  template <class Team>
  VICINAL_HOST_DEVICE void fetch_losses(Team& team, const Stage& next) {
    const int place = own_->places.value.loss;
    if (place < 0) return;
    const Index stride = grid().loss_stride;
    const Pack* loss = static_cast<const Pack*>(grid().losses) + stride * 3 * next.plane + place;
    for (int c = 0; c < 3; ++c, loss += stride) team.fetch((*losses_)[next.slot][c], *loss);
  }

  VICINAL_HOST_DEVICE void receive() {
    for (int c = 0; c < 3; ++c) {
      passing_.e[c] = own_->arriving[c].value;
      passing_.h[c] = own_->arriving[3 + c].value;
    }
  }

  /// Shows the neighbours what their differences need in this stage.
  VICINAL_HOST_DEVICE void publish(const Stage& stage) {
    auto& faces = own_->faces[stage.number % 2];
    const Triple<Pack>& e = held_[stage.number].e;
    const Triple<Pack>& h = passing_.h;
    typename Memory::BothEnds ends;
    for (int k = 0; k < 2; ++k) {
      faces.for_rows[electric][k].value = h[(2 + k) % 3];
      faces.for_rows[magnetic][k].value = e[(2 + k) % 3];
      ends.of[electric].words[k] = wraps_within_pack() ? h[k].last_of(used_cells()) : h[k].last();
      ends.of[magnetic].words[k] = e[k].first();
    }
    faces.for_columns.value = ends;
  }

  /// Of the plane that came.
  VICINAL_HOST_DEVICE void update_e(const Stage& stage, bool has_sources) {
    const Triple<Pack> curl = curl_for<electric>(stage, passing_.h, held_[stage.number].h);
    const auto& gains = own_->gains[stage.slot];
    const Pack first_gain = gains[0].value;
    advance_e(passing_.e, curl, {first_gain, gains[1].value, gains[2].value},
              (*losses_)[stage.slot]);
    if (has_sources && first_gain.is_marked()) {
      inject(passing_.e, grid(), stage.plane, own_->places.value.field,
             run_.march->step + stage.number);
    }
  }

  /// Of the plane that the stage holds.
  VICINAL_HOST_DEVICE void update_h(const Stage& stage) {
    Fields& held = held_[stage.number];
    advance_h(held.h, curl_for<magnetic>(stage, held.e, passing_.e));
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
    const auto places = own_->places.value;
    if (places.owned < 0) return;
    if (run_.writes(last.plane - 1)) {
      Pack* field = target(last.plane - 1) + places.owned;
      for (int c = 0; c < 6; ++c, field += grid().field_stride) {
        *field = c < 3 ? passing_.e[c] : passing_.h[c - 3];
      }
    }
    for (int side = 0; places.psi >= 0 && side < 2; ++side) {
      if (!run_.writes(last.plane - side)) continue;
      Pack* psi = target(last.plane - side) + places.psi;
      for (int k = 0; k < 2; ++k) {
        psi[(2 * side + k) * grid().psi_stride[2]] = layer_->psi[last.slot][side][k];
      }
    }
  }

 private:
  struct Fields {
    Triple<Pack> e;
    Triple<Pack> h;
  };

  VICINAL_HOST_DEVICE const Grid& grid() const { return run_.march->grid; }
  VICINAL_HOST_DEVICE Index psi_place(int axis, int side, int slot) const {
    return grid().psi_place(axis, side, slot, row_, column_);
  }
  VICINAL_HOST_DEVICE bool wraps_within_pack() const {
    return !IsRegular && grid().wraps_within_pack;
  }
  VICINAL_HOST_DEVICE int used_cells() const {
    return column_ + 1 < grid().columns ? Pack::cells : grid().row_cells - column_ * Pack::cells;
  }

  /// The last stage's H, when the first plane comes in.
  VICINAL_HOST_DEVICE int first_plane() const { return run_.begin - 2 * Memory::depth; }
  VICINAL_HOST_DEVICE typename Memory::Plane& listed(int plane) const {
    return memory_->planes[plane - first_plane()];
  }
  VICINAL_HOST_DEVICE void list_plane(int plane) {
    const auto within = [&](int most) { return plane < 0 ? 0 : plane < most ? plane : most; };
    listed(plane).start = grid().plane_starts[within(grid().planes)];
    for (int side = 0; side < 2; ++side) {
      listed(plane).metrics[side] =
          grid().template stretch<Pack>(0, within(grid().planes - 1), side).metric.first();
    }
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
    const auto ends = by_column_[Side]->faces[stage.number % 2].for_columns.value.of[Side];
    for (int k = 0; k < 2; ++k) {
      const Word word = ends.words[k];
      along[2][k] = difference(k, Side == electric      ? field[k].before(word)
                                  : wraps_within_pack() ? field[k].after_part(used_cells(), word)
                                                        : field[k].after(word));
    }
    if (column_slot_ >= 0) {
      Across<Pack> psi = layer_->psi[stage.slot][Side];
      absorb(along[2], psi, {.take = layer_->take[Side], .keep = layer_->keep[Side]});
      layer_->psi[stage.slot][Side] = psi;
    }
    const auto& rows = by_row_[Side]->faces[stage.number % 2].for_rows[Side];
    for (int k = 0; k < 2; ++k) along[1][k] = difference((2 + k) % 3, rows[k].value);
    if (!IsRegular && row_slot_ >= 0) absorb_along<1, Side>(along[1], stage, row_, row_slot_);
    for (int k = 0; k < 2; ++k) along[0][k] = difference(1 + k, beyond[1 + k]);
    if (!IsRegular && listed(plane + 1).start - listed(plane).start > grid().psi_start[0]) {
      absorb_along<0, Side>(along[0], stage, plane, 0);
    }
    return curl_of<Pack>(along,
                         {Pack::all(listed(plane).metrics[Side]), Pack::all(row_metrics_[Side]),
                          column_metrics_[Side * run_.march->tiling.columns.width]});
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
      kept = psi;
    } else if (own_->places.value.owned >= 0 && run_.writes(plane)) {
      Pack* to = target(plane) + psi_place(Axis, Side, slot);
      for (int k = 0; k < 2; ++k) to[k * stride] = psi[k];
    }
  }

  Run run_;
  Memory* memory_;
  Carried<Memory>* carried_;
  typename Memory::Lane* own_;
  BySide<const typename Memory::Lane*> by_row_;  ///< the neighbours'
  BySide<const typename Memory::Lane*> by_column_;
  typename Memory::LayerLane* layer_;
  typename Memory::LossLane* losses_;
  Pack* column_metrics_;
  BySide<Word> row_metrics_;
  int row_;
  int column_;
  int row_slot_;
  int column_slot_;

  Fields passing_ = {};
  std::array<Fields, Memory::depth> held_ = {};  ///< each stage's new E and old H
};

}  // namespace vicinal::fdtd
