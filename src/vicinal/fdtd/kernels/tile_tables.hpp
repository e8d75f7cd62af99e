// A block's copy, in shared memory, of the grid's tables for its tile and its run of planes.
#pragma once

#include "vicinal/fdtd/kernels/tile_memory.hpp"

namespace vicinal::fdtd {

template <class Memory>
struct TileTables {
  using Pack = typename Memory::Pack;

  const Run* run;
  Memory* memory;

  /// Each thread does its part, and then they must meet.
  VICINAL_HOST_DEVICE void fill(int thread) const {
    const Tiling& tiling = run->march->tiling;
    if (thread < tiling.rows.width) copy_row(thread);
    if (thread < tiling.columns.width) copy_column(thread);
    for (int p = first_plane() + thread; p <= run->end + Memory::depth; p += tiling.threads()) {
      copy_plane(p);
    }
    const Index count = grid().waveform_count;
    const Index left = count * (grid().waveform_steps - run->march->step);
    for (int i = thread; holds_waveforms() && i < count * Memory::depth && i < left;
         i += tiling.threads()) {
      memory->waveforms[i] = grid().waveforms[count * run->march->step + i];
    }
  }

  VICINAL_HOST_DEVICE typename Memory::Plane& plane(int plane) const {
    return memory->planes[plane - first_plane()];
  }

  VICINAL_HOST_DEVICE const float* waveforms_of(int stage) const {
    const Index count = grid().waveform_count;
    return count * stage + (holds_waveforms() ? memory->waveforms.data()
                                              : grid().waveforms + count * run->march->step);
  }

 private:
  VICINAL_HOST_DEVICE const Grid& grid() const { return run->march->grid; }
  /// That of the last stage's H, when the run's first plane comes in.
  VICINAL_HOST_DEVICE int first_plane() const { return run->begin - 2 * Memory::depth; }
  VICINAL_HOST_DEVICE bool holds_waveforms() const {
    return grid().waveform_count <= static_cast<int>(memory->waveforms.size()) / Memory::depth;
  }
  VICINAL_HOST_DEVICE const PackStretch<Pack>& stretch(int axis, int index, int side) const {
    return grid().template stretch<Pack>(axis, index, side);
  }
  VICINAL_HOST_DEVICE BySide<typename Pack::Word> metrics(int axis, int index) const {
    return {stretch(axis, index, electric).metric.first(),
            stretch(axis, index, magnetic).metric.first()};
  }

  VICINAL_HOST_DEVICE void copy_row(int y) const {
    const int row = run->row(y);
    memory->rows(run->march->tiling)[y] = {{row, grid().slots[1][row], run->owns_row(y) ? 1 : 0},
                                           metrics(1, row),
                                           row * grid().columns};
  }

  VICINAL_HOST_DEVICE void copy_column(int z) const {
    const int column = run->column(z);
    memory->columns(run->march->tiling)[z] = {
        {column, grid().slots[2][column], run->owns_column(z) ? 1 : 0},
        {stretch(2, column, electric), stretch(2, column, magnetic)}};
  }

  /// Beyond the slab there are only stages whose results nobody reads.
  VICINAL_HOST_DEVICE void copy_plane(int p) const {
    const auto up_to = [&](int most) { return p < 0 ? 0 : p < most ? p : most; };
    plane(p) = {grid().plane_starts[up_to(grid().planes)], metrics(0, up_to(grid().planes - 1))};
  }
};

}  // namespace vicinal::fdtd
