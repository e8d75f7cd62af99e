// What reads the fields between passes: monitors, and the search for the largest field.
#pragma once

#include "vicinal/core/half.hpp"
#include "vicinal/fdtd/kernels/grid.hpp"
#include "vicinal/fdtd/problem.hpp"

namespace vicinal::fdtd {

struct FieldView {
  Grid grid;
  const void* state = nullptr;
  DType storage = DType::float32;
  int pack_cells = 0;
  /// The search then takes the means of patches of two rows by four cells. Those keep light, which
  /// is smooth, and a quarter to a half of what rounding has left behind.
  bool is_blurred = false;

  /// The cells of a plane's six fields, which lie together.
  VICINAL_HOST_DEVICE Index plane_values() const { return 6 * grid.field_stride * pack_cells; }

  VICINAL_HOST_DEVICE float at(Index plane, Index value) const {
    const Index place = grid.plane_starts[plane] * pack_cells + value;
    if (storage == DType::float32) return static_cast<const float*>(state)[place];
    return from_float16(static_cast<const std::uint16_t*>(state)[place]);
  }

  /// What the search visits in a plane: values, or patches.
  VICINAL_HOST_DEVICE Index plane_items() const {
    return is_blurred ? 6 * field_patches() : plane_values();
  }

  /// These order as the magnitudes do, with NaN above all.
  VICINAL_HOST_DEVICE std::uint32_t magnitude_bits(Index plane, Index item) const {
    const float value = is_blurred ? patch_mean(plane, item) : at(plane, item);
    return std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
  }

 private:
  VICINAL_HOST_DEVICE Index row_patches() const { return Index{grid.columns} * pack_cells / 4; }
  VICINAL_HOST_DEVICE Index field_patches() const { return (grid.rows + 1) / 2 * row_patches(); }

  VICINAL_HOST_DEVICE float patch_mean(Index plane, Index patch) const {
    const Index field = patch / field_patches() * grid.field_stride;
    const auto row = static_cast<int>(patch % field_patches() / row_patches() * 2);
    float sum = 0;
    for (int i = 0; i < 2; ++i) {
      const Index pack = field + grid.place(row + i < grid.rows ? row + i : row, 0);
      const Index first = pack * pack_cells + patch % row_patches() * 4;
      for (int j = 0; j < 4; ++j) sum += at(plane, first + j);
    }
    return sum / static_cast<float>(2 * (grid.row_cells < 4 ? grid.row_cells : 4));
  }
};

/// One sample of a monitor. Its items are [component][cell].
struct Sampling {
  FieldView fields;
  Box box;  ///< along the problem's axes, but counting planes as the slab does
  int turn = 0;
  std::array<int, 6> components = {};
  Index items = 0;
  float scale = 1;
  Index frequencies = 0;
  const float* phasors = nullptr;  ///< [side][frequency][2]
  float* out = nullptr;            ///< [item], or [item][frequency][2] to add to

  VICINAL_HOST_DEVICE float value_at(int component, const Cell& cell, int part) const {
    const Index pack = (part > 0 ? fields.grid.part_stride(cell[turn]) : 0) +
                       (component / 3 * 3 + (component + 3 - turn) % 3) * fields.grid.field_stride +
                       cell[(turn + 1) % 3] * fields.grid.columns;
    return scale * fields.at(cell[turn], pack * fields.pack_cells + cell[(turn + 2) % 3]);
  }

  /// Of some items, and of some of their frequencies.
  VICINAL_HOST_DEVICE void take(Index begin, Index end, Index first_frequency,
                                Index end_frequency) const {
    Index number = begin / box.cells();
    Cell cell = box.cell(begin % box.cells());
    for (Index item = begin; item < end; ++item) {
      const float value = value_at(components[number], cell, 0);
      if (frequencies == 0) out[item] = value;
      const float* turns = phasors + frequencies * 2 * (components[number] / 3);
      for (Index i = 2 * first_frequency; i < 2 * end_frequency; ++i) {
        out[2 * item * frequencies + i] += value * turns[i];
      }
      if (fields.grid.parts > 1) {
        const float imaginary = value_at(components[number], cell, 1);
        for (Index i = 2 * first_frequency; i < 2 * end_frequency; ++i) {
          out[2 * item * frequencies + i] +=
              imaginary * (i % 2 == 0 ? -turns[i + 1] : turns[i - 1]);
        }
      }
      // Counting on spares the divisions, which would take longer than all the rest.
      int a = 2;
      for (; a >= 0 && ++cell[a] == box.first[a] + box.size[a]; --a) cell[a] = box.first[a];
      if (a < 0) ++number;
    }
  }
};

}  // namespace vicinal::fdtd
