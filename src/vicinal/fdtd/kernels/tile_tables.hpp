// A block's copy, in shared memory, of the grid's tables for its tile and its run of planes.
#pragma once

#include "vicinal/fdtd/kernels/tile_memory.hpp"

namespace vicinal::fdtd {

/// What a block needs of its tile once it is under way.
struct Run {
  const March* march;
  int begin;  ///< of the planes that it writes
  int end;

  VICINAL_HOST_DEVICE bool writes(int plane) const { return plane >= begin && plane < end; }
};

template <class Memory>
struct TileTables {
  using Pack = typename Memory::Pack;

  const Run* run;
  Memory* memory;

  /// Each thread does its part, and then they must meet.
  VICINAL_HOST_DEVICE void fill(const Tile& tile, int thread) const {
    if (thread == 0) {
      memory->plane_layers_start = memory->offset_of(memory->plane_layers(tile, grid()));
    }
    if (thread < tile.rows.count) copy_row(tile, thread);
    if (thread < tile.columns.count) copy_column(tile, thread);
    for (int p = first_plane() + thread; p <= run->end + Memory::depth; p += tile.threads()) {
      copy_plane(tile, p);
    }
    const Index count = grid().waveform_count;
    for (int i = thread; holds_waveforms() && i < count * run->march->lit_steps;
         i += tile.threads()) {
      memory->waveforms[i] = grid().waveforms[count * run->march->step + i];
    }
  }

  /// In the tables of planes.
  VICINAL_HOST_DEVICE int place_of(int plane) const { return plane - first_plane(); }

  VICINAL_HOST_DEVICE const float* waveforms_of(int stage) const {
    const Index count = grid().waveform_count;
    return count * stage + (holds_waveforms() ? memory->waveforms.data()
                                              : grid().waveforms + count * run->march->step);
  }

  /// How many before this place of a strip are in the axis's CPML.
  VICINAL_HOST_DEVICE int layers_before(int axis, const Strip& strip, int place) const {
    const int length = axis == 1 ? grid().rows : grid().columns;
    int count = 0;
    for (int i = 0; i < place; ++i) {
      count += grid().slots[axis][strip.index(i, length)] >= 0 ? 1 : 0;
    }
    return count;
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
  VICINAL_HOST_DEVICE BySide<typename Memory::Decay> decays(int axis, int index) const {
    const auto of = [&](int side) -> typename Memory::Decay {
      const PackStretch<Pack>& own = stretch(axis, index, side);
      return {own.take.first(),
              grid().slots[axis][index] < 0 ? -own.keep.first() : own.keep.first()};
    };
    return {of(electric), of(magnetic)};
  }

  VICINAL_HOST_DEVICE void copy_row(const Tile& tile, int y) const {
    const int row = tile.rows.index(y, grid().rows);
    const int slot = grid().slots[1][row];
    const auto lanes = [&](int axis, bool is_in_layer, int rows_before) -> std::uint16_t {
      if (!is_in_layer) return 0;
      return memory->offset_of(memory->layer_lanes(tile, axis) + rows_before * tile.columns.count);
    };
    memory->rows(tile, grid())[y] = {
        .offsets = {March::bytes_of(grid().place(row, 0)),
                    March::bytes_of(grid().psi_place(2, electric, 0, row, 0)),
                    March::bytes_of(grid().loss_place(row, 0)), tile.rows.owns(y)},
        .metrics = metrics(1, row),
        .layer_lanes = {lanes(0, tile.has_plane_layer, y),
                        lanes(1, slot >= 0, layers_before(1, tile.rows, y))},
        .decays = decays(1, row),
        .psi = March::bytes_of(grid().psi_place(1, electric, slot, row, 0))};
  }

  VICINAL_HOST_DEVICE void copy_column(const Tile& tile, int z) const {
    const int column = tile.columns.index(z, grid().columns);
    memory->columns(tile, grid())[z] = {
        .offsets = {March::bytes_of(column), March::bytes_of(grid().slots[2][column]),
                    March::bytes_of(grid().loss_place(0, column)), tile.columns.owns(z),
                    static_cast<std::uint16_t>(z * sizeof(typename Memory::LayerLane) /
                                               sizeof(Pack))},
        .stretches = {stretch(2, column, electric), stretch(2, column, magnetic)}};
  }

  /// Beyond the slab there are only stages whose results nobody reads.
  VICINAL_HOST_DEVICE void copy_plane(const Tile& tile, int p) const {
    const int plane = p < 0 ? 0 : p < grid().planes ? p : grid().planes - 1;
    memory->planes[place_of(p)] = {grid().plane_starts[plane] * March::pack_bytes,
                                   metrics(0, plane)};
    if (tile.has_plane_layer) (*memory->plane_layers(tile, grid()))[place_of(p)] = decays(0, plane);
  }
};

}  // namespace vicinal::fdtd
