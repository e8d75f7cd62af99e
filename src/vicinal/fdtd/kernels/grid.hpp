// One rank's slab, as kernels see it.
//
// Its axes are planes, rows and columns: the problem's x, y and z, or a cyclic turn of them. A
// column is a pack, a few neighbouring cells that are loaded as one, and all offsets count packs.
//
// Rows and columns always wrap round. A wall is only a gain of zero: E along it stays zero at
// index 0, which is also what lies beyond the last cell.
//
// All the state of a plane lies together, so that a halo is one run of bytes: the six fields, each
// pole's J and Q, and the CPML's ψ for the columns and rows in a layer, and for the whole plane if
// it is in one. Where the fields are complex, all that follows again for their imaginary part.
#pragma once

#include <array>
#include <cstdint>

#include "vicinal/core/base.hpp"

namespace vicinal::fdtd {

/// The two halves of a step.
inline constexpr int electric = 0;
inline constexpr int magnetic = 1;

/// The components that can be other than zero. Where nothing varies from row to row, E along the
/// rows' axis and H along it make two problems of three components each.
enum class Polarization : std::uint8_t { both, e_normal, h_normal };

VICINAL_HOST_DEVICE constexpr bool is_live(Polarization polarization, int side, int component) {
  return polarization == Polarization::both ||
         ((component == 1) == (side == electric)) == (polarization == Polarization::e_normal);
}

/// What one waveform adds to one component of a pack. Each pack has an even number of them.
struct alignas(8) Injection {
  std::int32_t waveform;
  std::int16_t component;  ///< 3 more for an imaginary part
  std::int16_t is_last;    ///< of its pack's
};

/// A `Stretch` for a pack.
template <class Pack>
struct PackStretch {
  Pack metric;
  Pack take;
  Pack keep;
};

template <class Pack>
struct PackPole {
  Pack keep;
  Pack spring;
};

/// Of the Bloch phase that a neighbour has gained. It is 0 but across an axis's ends.
template <class Pack>
struct PackTurn {
  Pack cosine;
  Pack sine;
};

struct Grid {
  int planes = 0;  ///< with the ghosts on either side
  int rows = 0;
  int columns = 0;
  int row_cells = 0;               ///< without the padding of the last pack
  bool wraps_within_pack = false;  ///< rows have padding, and no wall
  Polarization polarization = Polarization::both;
  int parts = 1;  ///< 2 if the fields are complex
  int poles = 0;
  bool is_even = false;  ///< its planes and its rows are a unit apart
  bool has_losses = true;
  std::uint32_t dt_word = 0;  ///< the time step, for each cell of a word

  const Index* plane_starts = nullptr;
  Index field_stride = 0;
  /// Each axis has four ψ: for E's two differences, and for H's.
  std::array<Index, 3> psi_start = {};
  std::array<Index, 3> psi_stride = {};
  int psi_columns = 0;
  bool has_outer_layers = false;  ///< some plane or row is in one
  /// For each plane, row and column, its place among those in a layer, or -1.
  std::array<const std::int32_t*, 3> slots = {};
  std::array<const void*, 3> stretches = {};  ///< [index][side]

  /// [plane][component], each as long as a field. The sign of a pack's first gain is no part of
  /// it, but marks a pack with sources, so that looking for them costs no memory traffic.
  const void* gains = nullptr;
  /// The same; or, where the loss is even along every row, one pack for each.
  const void* losses = nullptr;
  Index loss_stride = 0;
  int loss_columns = 0;

  std::array<const void*, 3> turns = {};  ///< [index][side]
  /// What a step leaves of J, as [index][at the corner, in the middle].
  std::array<const void*, 3> fades = {};
  const void* pole_steps = nullptr;
  const void* drives = nullptr;  ///< [plane][pole][component], like the gains; halved

  const std::int32_t* first_injections = nullptr;  ///< [plane][place], for the marked packs
  const Injection* injections = nullptr;
  const float* strengths = nullptr;  ///< [injection][cell]
  const float* waveforms = nullptr;  ///< [step][waveform]
  int waveform_count = 0;
  Index waveform_steps = 0;

  /// Only the plain kernel has room for such state.
  VICINAL_HOST_DEVICE bool is_general() const { return parts > 1 || poles > 0; }

  /// From a plane's real part to its imaginary part.
  VICINAL_HOST_DEVICE Index part_stride(Index plane) const {
    return (plane_starts[plane + 1] - plane_starts[plane]) / 2;
  }

  VICINAL_HOST_DEVICE Index place(int row, int column) const {
    return Index{row} * columns + column;
  }

  VICINAL_HOST_DEVICE int first_injection(int plane, Index place) const {
    return (first_injections + plane * field_stride)[place];
  }

  VICINAL_HOST_DEVICE Index loss_place(int row, int column) const {
    return Index{row} * loss_columns + (loss_columns > 1 ? column : 0);
  }

  /// Within a plane, of the first of a pack's two ψ for this axis and side.
  VICINAL_HOST_DEVICE Index psi_place(int axis, int side, int slot, int row, int column) const {
    const Index within =
        axis == 2 ? Index{row} * psi_columns + slot : place(axis == 1 ? slot : row, column);
    return psi_start[axis] + psi_stride[axis] * 2 * side + within;
  }

  template <class Pack>
  VICINAL_HOST_DEVICE const PackStretch<Pack>& stretch(int axis, int index, int side) const {
    return static_cast<const PackStretch<Pack>*>(stretches[axis])[2 * index + side];
  }
};

}  // namespace vicinal::fdtd
