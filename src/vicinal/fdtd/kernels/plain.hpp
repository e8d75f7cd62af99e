// Half a step in place, straight from memory. A CPU walks a row; a GPU has a thread for each pack.
#pragma once

#include "vicinal/fdtd/kernels/cell.hpp"

namespace vicinal::fdtd {

template <class Pack, int Side>
class RowUpdate {
 public:
  VICINAL_HOST_DEVICE RowUpdate(const Grid& grid, void* state, int plane, int row, Index step)
      : grid_(&grid),
        state_(static_cast<Pack*>(state) + grid.plane_starts[plane]),
        plane_(plane),
        row_(row),
        step_(step),
        plane_slot_(grid.slots[0][plane]),
        row_slot_(grid.slots[1][row]),
        plane_metric_(grid.stretch<Pack>(0, plane, Side).metric),
        row_metric_(grid.stretch<Pack>(1, row, Side).metric) {
    const Index others = Side == electric ? 3 * grid.field_stride : 0;
    const int beside = row + way < 0 ? grid.rows - 1 : row + way < grid.rows ? row + way : 0;
    own_ = state_ + grid.field_stride * 3 * Side + grid.place(row, 0);
    other_ = state_ + others + grid.place(row, 0);
    other_row_ = state_ + others + grid.place(beside, 0);
    other_plane_ = other_ + (grid.plane_starts[plane + way] - grid.plane_starts[plane]);
  }

  VICINAL_HOST_DEVICE void operator()(int column) const {
    const Grid& grid = *grid_;
    const Index stride = grid.field_stride;
    const Triple<Pack> here = triple(other_ + column, stride);
    const auto difference = [&](int c, const Pack& there) {
      return Side == electric ? here[c] - there : there - here[c];
    };
    const auto from = [&](const Pack* row, int c) {
      return difference(c, row[c * stride + column]);
    };
    const auto within = [&](int c) {
      return difference(c, Pack::template beside<way>(other_ + c * stride, column, grid.row_cells));
    };
    Triple<Across<Pack>> along{{{from(other_plane_, 1), from(other_plane_, 2)},
                                {from(other_row_, 2), from(other_row_, 0)},
                                {within(0), within(1)}}};
    absorb_along(along[0], 0, plane_, plane_slot_, column);
    absorb_along(along[1], 1, row_, row_slot_, column);
    absorb_along(along[2], 2, column, grid.slots[2][column], column);
    const Triple<Pack> curl =
        curl_of(along, {plane_metric_, row_metric_, grid.stretch<Pack>(2, column, Side).metric});

    Triple<Pack> field = triple(own_ + column, stride);
    if constexpr (Side == electric) {
      const Pack* gains = static_cast<const Pack*>(grid.gains) + stride * 3 * plane_;
      const Pack* losses = static_cast<const Pack*>(grid.losses) + grid.loss_stride * 3 * plane_;
      gains += grid.place(row_, column);
      advance_e(field, curl, triple(gains, stride),
                triple(losses + grid.loss_place(row_, column), grid.loss_stride));
      if (gains->is_marked() && step_ < grid.waveform_steps) {
        inject(field, grid, grid.first_injection(plane_, grid.place(row_, column)),
               grid.waveforms + step_ * grid.waveform_count);
      }
    } else {
      advance_h(field, curl);
    }
    for (int c = 0; c < 3; ++c) own_[c * stride + column] = field[c];
  }

 private:
  /// Where the neighbours lie.
  static constexpr int way = Side == electric ? -1 : 1;

  VICINAL_HOST_DEVICE static Triple<Pack> triple(const Pack* first, Index stride) {
    return {first[0], first[stride], first[2 * stride]};
  }

  VICINAL_HOST_DEVICE void absorb_along(Across<Pack>& differences, int axis, int index, int slot,
                                        int column) const {
    if (slot < 0) return;
    Pack* kept = state_ + grid_->psi_place(axis, Side, slot, row_, column);
    const Index stride = grid_->psi_stride[axis];
    Across<Pack> psi{kept[0], kept[stride]};
    absorb(differences, psi, grid_->stretch<Pack>(axis, index, Side));
    kept[0] = psi[0];
    kept[stride] = psi[1];
  }

  const Grid* grid_;
  Pack* state_;
  int plane_;
  int row_;
  Index step_;
  int plane_slot_;
  int row_slot_;
  Pack plane_metric_;
  Pack row_metric_;
  Pack* own_;
  const Pack* other_;
  const Pack* other_row_;
  const Pack* other_plane_;
};

}  // namespace vicinal::fdtd
