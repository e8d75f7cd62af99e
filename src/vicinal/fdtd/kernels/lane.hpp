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

/// What a kernel knows of its launch when it is compiled. The last two are the usual grids, of
/// fdtdz and of a scene, whose planes and rows are a unit apart.
enum class Pass : std::uint8_t { any, whole, absorbed, lossless };

template <class TileMemory, Pass Known>
struct MarchKind {
  using Memory = TileMemory;
  static constexpr bool is_whole = Known != Pass::any;
  static constexpr bool is_even = Known == Pass::absorbed || Known == Pass::lossless;
  static constexpr bool has_outer_layers = Known != Pass::absorbed;
  static constexpr bool has_losses = Known != Pass::lossless;
};

template <class Kind>
class TileLane {
 public:
  using Memory = typename Kind::Memory;
  using Pack = typename Memory::Pack;
  using Word = typename Pack::Word;

  VICINAL_HOST_DEVICE TileLane(const March& march, const Tile& tile, Memory& memory, int thread)
      : run_{&march, tile.begin, tile.end}, memory_(&memory) {
    tables().fill(tile, thread);
    const int height = tile.rows.count;
    const int width = tile.columns.count;
    const int y = thread / width;
    const int z = thread % width;
    const int layer = y * tile.columns.in_layer + tables().layers_before(2, tile.columns, z);
    in_column_layer_ = grid().slots[2][tile.columns.index(z, grid().columns)] >= 0;
    in_outer_layer_ = tile.has_plane_layer || grid().slots[1][tile.rows.index(y, grid().rows)] >= 0;
    fetches_losses_ = z == 0 || grid().loss_columns > 1;
    own_ = memory.settled(memory.lane(thread));
    own_ends_ = memory.settled(memory.ends(thread));
    row_ = memory.settled(memory.rows(tile, grid()) + y);
    column_ = memory.settled(memory.columns(tile, grid()) + z);
    layer_ = memory.settled(memory.layer_lanes(tile, 2) + layer);
    losses_ = memory.settled(memory.loss_lanes(tile) + (grid().loss_columns > 1 ? thread : y));
    for (int side = 0; side < 2; ++side) {
      const int way = side == electric ? -1 : 1;
      by_row_[side] = memory.settled(memory.lane((y + way + height) % height * width + z));
      by_column_[side] = memory.settled(memory.ends(y * width + (z + way + width) % width));
    }
  }

  // These start to bring a plane in. What is on its way must fit in L1, so they take turns.

  template <class Team>
  VICINAL_HOST_DEVICE void fetch_gains_and_psi(Team& team, const Stage& next) {
    const unsigned stride = march().field_bytes;
    const std::byte* gain = in_table(grid().gains, next.plane, stride) + place();
    each_psi(next, [&](Pack& kept, int /*plane*/, Index offset) {
      team.fetch(kept, pack_at(march().from + offset));
    });
    for (int c = 0; c < 3; ++c, gain += stride) {
      if (c == 0 || has(electric, c)) team.fetch(own_->gains[next.slot][c].value, pack_at(gain));
    }
  }

  template <class Team>
  VICINAL_HOST_DEVICE void fetch_field(Team& team, const Stage& next, int side) {
    const unsigned stride = march().field_bytes;
    const std::byte* field = source(next.plane) + (stride * 3 * side + place());
    for (int c = 0; c < 3; ++c, field += stride) {
      if (has(side, c)) team.fetch(own_->arriving[3 * side + c].value, pack_at(field));
    }
  }

  template <class Team>
  VICINAL_HOST_DEVICE void fetch_losses(Team& team, const Stage& next) {
    if (!Kind::has_losses || !fetches_losses_) return;
    const unsigned stride = march().loss_bytes;
    const std::byte* loss =
        in_table(grid().losses, next.plane, stride) + (row_->offsets.loss + column_->offsets.loss);
    for (int c = 0; c < 3; ++c, loss += stride) {
      if (has(electric, c)) team.fetch((*losses_)[next.slot][c], pack_at(loss));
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
    const Triple<Pack> curl = curl_for<electric>(stage, passing_.h, held_[stage.number].h);
    const Pack first_gain = gains[0].value;
    if (Kind::has_losses) lose(passing_.e, (*losses_)[stage.slot]);
    advance_e(passing_.e, curl, {first_gain, gains[1].value, gains[2].value});
    if (first_gain.is_marked() && is_wanted && stage.number < march().lit_steps) {
      const int first = grid().first_injection(stage.plane, place() / March::pack_bytes);
      inject(passing_.e, grid(), first, tables().waveforms_of(stage.number));
    }
  }

  /// Of the plane that the stage holds.
  VICINAL_HOST_DEVICE void update_h(const Stage& stage, bool is_wanted) {
    Fields& held = held_[stage.number];
    const bool is_parked = !Memory::is_flat && stage.number < Memory::parked;
    if (is_parked) held.h[0] = own_->first_h[stage.number].value;
    if (is_wanted) {
      advance_h(held.h, curl_for<magnetic>(stage, held.e, passing_.e),
                Pack::all(std::bit_cast<Word>(grid().dt_word)));
    }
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
    if ((row_->offsets.is_owned & column_->offsets.is_owned) == 0) return;
    std::byte* field = target(last.plane - 1) + place();
    each_psi(last, [&](const Pack& kept, int plane, Index offset) {
      if (run_.writes(plane)) *reinterpret_cast<Pack*>(march().to + offset) = kept;
    });
    if (run_.writes(last.plane - 1)) {
      for (int c = 0; c < 6; ++c, field += march().field_bytes) {
        if (has(c / 3, c % 3)) {
          *reinterpret_cast<Pack*>(field) = c < 3 ? passing_.e[c] : passing_.h[c - 3];
        }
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
  VICINAL_HOST_DEVICE const March& march() const { return *run_.march; }
  VICINAL_HOST_DEVICE const Grid& grid() const { return march().grid; }
  VICINAL_HOST_DEVICE TileTables<Memory> tables() const { return {&run_, memory_}; }
  VICINAL_HOST_DEVICE const auto& listed(int plane) const {
    return memory_->planes[tables().place_of(plane)];
  }
  VICINAL_HOST_DEVICE unsigned place() const {
    return row_->offsets.field + column_->offsets.field;
  }
  VICINAL_HOST_DEVICE bool wraps_within_pack() const {
    return !Kind::is_whole && grid().wraps_within_pack;
  }
  VICINAL_HOST_DEVICE int used_cells() const {
    const auto column = static_cast<int>(column_->offsets.field / March::pack_bytes);
    return column + 1 < grid().columns ? Pack::cells : grid().row_cells - column * Pack::cells;
  }

  VICINAL_HOST_DEVICE static const Pack& pack_at(const std::byte* address) {
    return *reinterpret_cast<const Pack*>(address);
  }
  /// In a table of [plane][component].
  VICINAL_HOST_DEVICE static const std::byte* in_table(const void* table, unsigned plane,
                                                       unsigned stride) {
    const unsigned plane_bytes = 3 * stride;
    return static_cast<const std::byte*>(table) + std::uint64_t{plane} * plane_bytes;
  }
  VICINAL_HOST_DEVICE const std::byte* source(int plane) const {
    return march().from + listed(plane).start;
  }
  VICINAL_HOST_DEVICE std::byte* target(int plane) const {
    return march().to + listed(plane).start;
  }

  /// Of the planes' or the rows' axis.
  VICINAL_HOST_DEVICE const typename Memory::Decay& decay(int axis, int plane, int side) const {
    if (axis == 1) return row_->decays[side];
    return memory_->template at<typename Memory::PlaneLayers>(
        memory_->plane_layers_start)[tables().place_of(plane)][side];
  }
  VICINAL_HOST_DEVICE bool is_in_layer(int axis, int plane) const {
    if (axis == 2) return in_column_layer_;
    if (axis == 1) return !Memory::is_flat && row_->layer_lanes[1] != 0;
    return row_->layer_lanes[0] != 0 && !decay(0, plane, electric).keep.is_marked();
  }
  VICINAL_HOST_DEVICE Across<Pack>& psi_of(int axis, const Stage& stage, int side) const {
    if (axis == 2) return layer_->psi[stage.slot][side];
    const unsigned lane = row_->layer_lanes[axis] + column_->offsets.layer_lane;
    return memory_->template at<typename Memory::LayerLane>(lane).psi[stage.slot][side];
  }
  VICINAL_HOST_DEVICE static constexpr bool has_psi(int axis, int side, int k) {
    return has(1 - side, (axis + 1 + k) % 3);
  }

  /// Visits each ψ that a stage holds, with its plane and its offset in the state. H lags a plane
  /// behind, and so does its ψ.
  template <class Visit>
  VICINAL_HOST_DEVICE void each_psi(const Stage& stage, const Visit& visit) const {
    const auto along = [&](int axis, unsigned first) {
      const BySide<Index> starts{listed(stage.plane).start, listed(stage.plane - 1).start};
      for (int side = 0; side < 2; ++side) {
        if (!is_in_layer(axis, stage.plane - side)) continue;
        Across<Pack>& psi = psi_of(axis, stage, side);
        for (int k = 0; k < 2; ++k) {
          if (!has_psi(axis, side, k)) continue;
          visit(psi[k], stage.plane - side,
                starts[side] + (first + (2 * side + k) * march().psi_bytes[axis]));
        }
      }
    };
    if (in_column_layer_) along(2, row_->offsets.column_psi + column_->offsets.column_psi);
    if (!Kind::has_outer_layers || !in_outer_layer_) return;
    along(1, row_->psi + column_->offsets.field);
    along(0, march().plane_psi_start + place());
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
    if (in_column_layer_) absorb_along(2, Side, stage, along[2], column_->stretches[Side]);
    const auto& rows = by_row_[Side]->faces[stage.number % 2][Side];
    for (int k = 0; k < 2; ++k) {
      along[1][k] = Memory::is_flat ? Pack{} : difference((2 + k) % 3, rows[k].value);
    }
    absorb_outer<1>(Side, stage, along[1]);
    for (int k = 0; k < 2; ++k) along[0][k] = difference(1 + k, beyond[1 + k]);
    absorb_outer<0>(Side, stage, along[0]);
    if (!Kind::is_even) {
      scale(along[0], Pack::all(listed(plane).metrics[Side]));
      scale(along[1], Pack::all(row_->metrics[Side]));
    }
    return curl_of(along, column_->stretches[Side].metric);
  }

  template <int Axis>
  VICINAL_HOST_DEVICE void absorb_outer(int side, const Stage& stage, Across<Pack>& differences) {
    if (!Kind::has_outer_layers || !in_outer_layer_ || !is_in_layer(Axis, stage.plane - side)) {
      return;
    }
    const auto [take, keep] = decay(Axis, stage.plane - side, side);
    absorb_along(Axis, side, stage, differences,
                 {.take = Pack::all(take), .keep = Pack::all(keep)});
  }

  VICINAL_HOST_DEVICE void absorb_along(int axis, int side, const Stage& stage,
                                        Across<Pack>& differences,
                                        const PackStretch<Pack>& stretch) {
    Across<Pack>& kept = psi_of(axis, stage, side);
    Across<Pack> psi = kept;
    absorb(differences, psi, stretch);
    for (int k = 0; k < 2; ++k) {
      if (has_psi(axis, side, k)) kept[k] = psi[k];
    }
  }

  Run run_;
  Memory* memory_;
  typename Memory::Lane* own_;
  typename Memory::Ends* own_ends_;
  BySide<const typename Memory::Lane*> by_row_;  ///< the neighbours'
  BySide<const typename Memory::Ends*> by_column_;
  typename Memory::LayerLane* layer_;
  typename Memory::LossLane* losses_;
  const typename Memory::Row* row_;
  const typename Memory::Column* column_;
  bool in_column_layer_;
  bool in_outer_layer_;  ///< of the rows, or perhaps of the planes
  bool fetches_losses_;

  Fields passing_ = {};
  std::array<Fields, Memory::depth> held_ = {};  ///< each stage's new E and old H
};

}  // namespace vicinal::fdtd
