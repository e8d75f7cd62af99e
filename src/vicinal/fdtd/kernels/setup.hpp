// What writes a slab's large tables where they lie, so that they need not come from the host.
#pragma once

#include <algorithm>
#include <limits>

#include "vicinal/core/half.hpp"
#include "vicinal/fdtd/kernels/grid.hpp"
#include "vicinal/fdtd/problem.hpp"

namespace vicinal::fdtd {

/// Makes one component's responses from samples of ε.
struct Spreading {
  /// Of the cells along z where ε is 1. A gain of zero leaves them out.
  struct Pillar {
    double gain = 0;
    double loss = 0;
  };

  Grid grid;
  DType storage = DType::float32;
  int pack_cells = 0;
  int turn = 0;
  int component = 0;                     ///< the slab's
  const Index* plane_indices = nullptr;  ///< the problem's
  const Pillar* pillars = nullptr;
  Cell pillar_strides = {};  ///< along the slab's axes
  const float* samples = nullptr;
  Box box;  ///< of the samples
  void* gains = nullptr;
  void* losses = nullptr;  ///< null if a row's are all the same

  VICINAL_HOST_DEVICE Index pillar_of(int plane, int row, int row_cell) const {
    return plane * pillar_strides[0] + row * pillar_strides[1] + row_cell * pillar_strides[2];
  }

  /// Gives the cell's ε, or 0 if that is not physical.
  VICINAL_HOST_DEVICE float fill(int plane, int row, int row_cell) const {
    const Pillar pillar = pillars[pillar_of(plane, row, row_cell)];
    if (pillar.gain == 0) return std::numeric_limits<float>::infinity();
    const Cell turned{plane_indices[plane], row, row_cell};
    Index sample = 0;
    for (int a = 0; a < 3; ++a) {
      const Index along = turned[(a + 3 - turn) % 3] - box.first[a];
      sample = sample * box.size[a] + std::clamp<Index>(along, 0, box.size[a] - 1);
    }
    const float epsilon = samples[sample];
    if (!(epsilon > 0)) return 0;
    const Index pack = (3 * plane + component) * grid.field_stride + grid.place(row, 0);
    put(gains, pack * pack_cells + row_cell, pillar.gain / epsilon);
    if (losses != nullptr) put(losses, pack * pack_cells + row_cell, pillar.loss);
    return epsilon;
  }

 private:
  VICINAL_HOST_DEVICE void put(void* table, Index place, double value) const {
    if (storage == DType::float32) {
      static_cast<float*>(table)[place] = static_cast<float>(value);
    } else {
      static_cast<std::uint16_t*>(table)[place] = to_float16(static_cast<float>(value));
    }
  }
};

/// Marks the packs that have sources.
struct Marking {
  struct Lit {
    Index pack;  ///< among all the slab's planes
    std::int32_t first_injection;
  };

  const Lit* lit = nullptr;
  Index count = 0;
  Index field_stride = 0;
  Index pack_bytes = 0;
  Index sign_byte = 0;  ///< of a pack's first cell
  std::uint8_t* gains = nullptr;
  std::int32_t* first_injections = nullptr;

  VICINAL_HOST_DEVICE void mark(Index i) const {
    const auto [pack, first] = lit[i];
    first_injections[pack] = first;
    gains[(pack + pack / field_stride * 2 * field_stride) * pack_bytes + sign_byte] |= 0x80U;
  }
};

}  // namespace vicinal::fdtd
