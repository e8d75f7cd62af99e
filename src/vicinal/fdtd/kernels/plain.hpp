// Half a step in place, straight from memory. A CPU walks a row; a GPU has a thread for each pack.
#pragma once

#include "vicinal/fdtd/kernels/cell.hpp"

namespace vicinal::fdtd {

/// What an update knows when it is compiled. A general one asks the grid for its polarisation.
template <int Side, Polarization Live, bool IsGeneral = false>
struct UpdateKind {
  static constexpr int side = Side;
  static constexpr Polarization polarization = Live;
  static constexpr bool is_general = IsGeneral;
};

template <int Side, class Use>
void with_update_kind(const Grid& grid, const Use& use) {
  using enum Polarization;
  if (grid.is_general()) return use(UpdateKind<Side, both, true>());
  if (grid.polarization == e_normal) return use(UpdateKind<Side, e_normal>());
  if (grid.polarization == h_normal) return use(UpdateKind<Side, h_normal>());
  use(UpdateKind<Side, both>());
}

template <class Use>
void with_update_kind(const Grid& grid, int side, const Use& use) {
  if (side == electric) return with_update_kind<electric>(grid, use);
  with_update_kind<magnetic>(grid, use);
}

template <class Pack, class Kind>
class RowUpdate {
 public:
  VICINAL_HOST_DEVICE RowUpdate(const Grid& grid, void* state, int plane, int row, Index step,
                                int part)
      : grid_(&grid),
        plane_(plane),
        row_(row),
        part_(Kind::is_general ? part : 0),
        step_(step),
        plane_slot_(grid.slots[0][plane]),
        row_slot_(grid.slots[1][row]),
        plane_metric_(grid.stretch<Pack>(0, plane, side).metric),
        row_metric_(grid.stretch<Pack>(1, row, side).metric) {
    const auto start = [&](int of) {
      return static_cast<Pack*>(state) + grid.plane_starts[of] +
             (part_ > 0 ? grid.part_stride(of) : 0);
    };
    const Index others = side == electric ? 3 * grid.field_stride : 0;
    const int beside = row + way < 0 ? grid.rows - 1 : row + way < grid.rows ? row + way : 0;
    state_ = start(plane);
    own_ = state_ + grid.field_stride * 3 * side + grid.place(row, 0);
    other_ = state_ + others + grid.place(row, 0);
    other_row_ = state_ + others + grid.place(beside, 0);
    other_plane_ = start(plane + way) + others + grid.place(row, 0);
  }

  VICINAL_HOST_DEVICE void operator()(int column) const {
    const Grid& grid = *grid_;
    const Index stride = grid.field_stride;
    const Triple<Pack> here = triple(other_ + column, stride, 1 - side);
    const auto difference = [&](int axis, int c) {
      if (!is_live(1 - side, c)) return Pack{};
      const Pack there = neighbour(axis, c, column);
      return side == electric ? here[c] - there : there - here[c];
    };
    Triple<Across<Pack>> along{
        {{difference(0, 1), difference(0, 2)}, {}, {difference(2, 0), difference(2, 1)}}};
    if (polarization() == Polarization::both) along[1] = {difference(1, 2), difference(1, 0)};
    absorb_along(along[0], 0, plane_, plane_slot_, column);
    absorb_along(along[1], 1, row_, row_slot_, column);
    absorb_along(along[2], 2, column, grid.slots[2][column], column);
    scale(along[0], plane_metric_);
    scale(along[1], row_metric_);
    const Triple<Pack> curl = curl_of(along, grid.stretch<Pack>(2, column, side).metric);

    Triple<Pack> field = triple(own_ + column, stride, side);
    if constexpr (side == electric) {
      update_e(field, curl, column);
    } else {
      advance_h(field, curl, Pack::all(std::bit_cast<typename Pack::Word>(grid.dt_word)));
    }
    for (int c = 0; c < 3; ++c) {
      if (is_live(side, c)) own_[c * stride + column] = field[c];
    }
  }

 private:
  static constexpr int side = Kind::side;
  /// Where the neighbours lie.
  static constexpr int way = side == electric ? -1 : 1;

  VICINAL_HOST_DEVICE Polarization polarization() const {
    return Kind::is_general ? grid_->polarization : Kind::polarization;
  }
  VICINAL_HOST_DEVICE bool is_live(int of, int c) const {
    return fdtd::is_live(polarization(), of, c);
  }

  VICINAL_HOST_DEVICE int index_along(int axis, int column) const {
    return axis == 0 ? plane_ : axis == 1 ? row_ : column;
  }

  VICINAL_HOST_DEVICE Triple<Pack> triple(const Pack* first, Index stride, int of) const {
    const auto at = [&](int c) { return is_live(of, c) ? first[c * stride] : Pack{}; };
    return {at(0), at(1), at(2)};
  }

  /// Component c of the other field, one cell along an axis.
  VICINAL_HOST_DEVICE Pack neighbour(int axis, int c, int column) const {
    const Grid& grid = *grid_;
    const auto read = [&](Index shift) {
      const Index first = c * grid.field_stride + shift;
      if (axis == 2) return Pack::template beside<way>(other_ + first, column, grid.row_cells);
      return (axis == 0 ? other_plane_ : other_row_)[first + column];
    };
    if (!Kind::is_general || grid.parts == 1) return read(0);
    const int index = index_along(axis, column);
    const auto& turn = static_cast<const PackTurn<Pack>*>(grid.turns[axis])[2 * index + side];
    const Index apart = grid.part_stride(axis == 0 ? plane_ + way : plane_);
    return Pack::mad(turn.cosine, read(0), turn.sine * (part_ > 0 ? read(-apart) : -read(apart)));
  }

  VICINAL_HOST_DEVICE void update_e(Triple<Pack>& e, Triple<Pack> curl, int column) const {
    const Grid& grid = *grid_;
    const Index stride = grid.field_stride;
    const Index place = grid.place(row_, column);
    const Pack* gains = static_cast<const Pack*>(grid.gains) + stride * 3 * plane_ + place;
    const Pack* losses = static_cast<const Pack*>(grid.losses) + grid.loss_stride * 3 * plane_;
    const Triple<Pack> before = e;
    each_pole(place, [&](int c, const PackPole<Pack>& pole, Pack& j, Pack& q, const Pack&) {
      curl[c] = curl[c] - Pack::mad(pole.keep, j, -q);
    });
    lose(e, triple(losses + grid.loss_place(row_, column), grid.loss_stride, electric));
    advance_e(e, curl, triple(gains, stride, electric));
    if (step_ < grid.waveform_steps && gains->is_marked()) {
      inject(e, grid, grid.first_injection(plane_, place),
             grid.waveforms + step_ * grid.waveform_count, part_);
    }
    each_pole(place, [&](int c, const PackPole<Pack>& pole, Pack& j, Pack& q, const Pack& drive) {
      const Pack mean = Pack::mad(drive, before[c] + e[c], Pack::mad(pole.keep, j, -q));
      j = mean + mean - j;
      for (int axis = 0; axis < 3; ++axis) {
        const int index = index_along(axis, column);
        if (grid.slots[axis][index] < 0) continue;
        const Pack* fades = static_cast<const Pack*>(grid.fades[axis]) + 2 * index;
        j = j * fades[axis == c ? 1 : 0];
      }
      q = Pack::mad(pole.spring, mean, q);
    });
  }

  template <class Visit>
  VICINAL_HOST_DEVICE void each_pole(Index place, const Visit& visit) const {
    const Grid& grid = *grid_;
    const Index stride = grid.field_stride;
    for (int p = 0; Kind::is_general && p < grid.poles; ++p) {
      const auto& pole = static_cast<const PackPole<Pack>*>(grid.pole_steps)[p];
      Pack* own = state_ + stride * 6 * (p + 1) + place;
      const Pack* drives =
          static_cast<const Pack*>(grid.drives) + stride * 3 * (plane_ * grid.poles + p) + place;
      for (int c = 0; c < 3; ++c) {
        if (!is_live(electric, c)) continue;
        visit(c, pole, own[c * stride], own[(3 + c) * stride], drives[c * stride]);
      }
    }
  }

  VICINAL_HOST_DEVICE void absorb_along(Across<Pack>& differences, int axis, int index, int slot,
                                        int column) const {
    if (slot < 0) return;
    Pack* kept = state_ + grid_->psi_place(axis, side, slot, row_, column);
    const Index stride = grid_->psi_stride[axis];
    const auto has = [&](int k) { return is_live(1 - side, (axis + 1 + k) % 3); };
    Across<Pack> psi{has(0) ? kept[0] : Pack{}, has(1) ? kept[stride] : Pack{}};
    absorb(differences, psi, grid_->stretch<Pack>(axis, index, side));
    if (has(0)) kept[0] = psi[0];
    if (has(1)) kept[stride] = psi[1];
  }

  const Grid* grid_;
  int plane_;
  int row_;
  int part_;
  Index step_;
  int plane_slot_;
  int row_slot_;
  Pack plane_metric_;
  Pack row_metric_;
  Pack* state_;
  Pack* own_;
  const Pack* other_;
  const Pack* other_row_;
  const Pack* other_plane_;
};

}  // namespace vicinal::fdtd
