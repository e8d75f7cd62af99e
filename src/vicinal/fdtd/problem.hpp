// Maxwell's equations on a Yee grid, in units where c, ε₀ and μ are 1.
//
// Component a of E lies half a cell along axis a from its cell's corner, and that of H half a cell
// along the other two. Step n takes E to the time (n + 1) dt, and then H to half a step later.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "vicinal/core/tensor.hpp"

namespace vicinal::fdtd {

using Cell = std::array<Index, 3>;

struct Box {
  Cell first = {};
  Cell size = {1, 1, 1};

  VICINAL_HOST_DEVICE Index cells() const { return size[0] * size[1] * size[2]; }
  /// Its cells in order, with z running fastest.
  VICINAL_HOST_DEVICE Cell cell(Index place) const {
    return {first[0] + place / (size[1] * size[2]), first[1] + place / size[2] % size[1],
            first[2] + place % size[2]};
  }
  bool holds(const Cell& cell) const {
    const auto is_within = [&](int a) {
      return cell[a] >= first[a] && cell[a] < first[a] + size[a];
    };
    return is_within(0) && is_within(1) && is_within(2);
  }
  Index place(const Cell& cell) const {
    return ((cell[0] - first[0]) * size[1] + cell[1] - first[1]) * size[2] + cell[2] - first[2];
  }
};

/// Components are numbered in this order.
inline constexpr std::array<std::string_view, 6> component_names{"ex", "ey", "ez",
                                                                 "hx", "hy", "hz"};

/// What an axis is like at one point.
struct Grade {
  double spacing = 1;  ///< which is also the CPML's κ
  double sigma = 0;    ///< the CPML's
  double alpha = 0;
  double absorption = 0;  ///< added to the medium's loss
  double fading = 0;      ///< added to the damping of poles
};

enum class Boundary : std::uint8_t { pml, absorber, periodic, conductor };

/// The fields are symmetric about an axis's middle, as if a perfect electric or magnetic conductor
/// stood there.
enum class Mirror : std::uint8_t { none, pec, pmc };

struct Axis {
  /// For each cell, at its corner and at its middle: where E and where H take their differences.
  std::vector<std::array<Grade, 2>> grades;
  /// Otherwise it lies between perfect conductors.
  bool periodic = false;
  /// Bloch's: a period on, the fields are exp(i phase) times as much, and so are complex.
  double phase = 0;
  Mirror mirror = Mirror::none;

  Index cells() const { return std::ssize(grades); }
};

/// Cells of these widths, of which `layer` at each end absorb if the boundary does.
Axis make_axis(const std::vector<double>& widths, Boundary boundary, Index layer = 0);

/// Where ε is negative, a PML can feed surface waves: those that run against their phase, and those
/// whose tails reach the wall behind it. This damps the first, and stretches the layer for the
/// second.
void suit_pml_to_poles(Axis& axis);

/// Where a PML is faint, its ψ changes too little in a step for float16, sticks, and lets static
/// fields grow. This makes it forget sooner there.
void suit_pml_to_float16(Axis& axis, double dt);

/// A Lorentz resonance, or at the frequency 0 a Drude term. Its rates are angular. It adds
/// strength / (frequency² − ω² − i damping ω) to ε.
struct Pole {
  double frequency = 0;
  double damping = 0;

  bool operator==(const Pole&) const = default;
};

inline constexpr std::size_t most_poles = 16;
using Strengths = std::array<float, most_poles>;

struct Medium {
  double epsilon = 1;        ///< infinite in a perfect conductor
  double loss = 0;           ///< conductivity over ε
  Strengths strengths = {};  ///< of the problem's poles
};

/// After each update of E, adds its amplitude times its waveform's value for that step.
struct Source {
  int component = 0;  ///< of E
  Box box = {};
  std::function<double(const Cell&)> amplitude = [](const Cell&) { return 1.0; };
  Index waveform = 0;
  bool is_current = false;  ///< and so is scaled as the curl of H is, and subtracted
  int part = 0;             ///< 1 drives the imaginary part of complex fields
  /// What of it lacks a mirror's symmetry is dropped. Otherwise that is an error.
  bool is_projected = false;
};

/// Samples a box after the steps `first`, `first + every`, and so on. Of complex fields the samples
/// are the real part, and the integrals are of the whole.
struct Monitor {
  Box box = {};
  std::vector<int> components = {0, 1, 2};
  Index first = 0;
  Index every = 1;
  Index count = 0;  ///< of samples; 0 goes on to the end
  /// With these it keeps, in place of the samples, the integral of the field times exp(2πi f t).
  std::vector<double> frequencies = {};

  /// How many it has taken when `steps` steps are done.
  Index samples_in(Index steps) const;
  /// Of what it then holds: [sample, component, x, y, z], or [frequency, component, x, y, z, 2].
  Shape shape(Index steps) const;
};

/// Of ε, in contiguous float32 as [component, x, y, z]. Their edge values fill the rest.
struct Samples {
  Tensor values;  ///< on the host or, for a solver on a GPU, on any GPU
  Box box;
};

class ResponseCache;

struct Problem {
  std::array<Axis, 3> axes;
  double dt = 0.5;
  Index steps = 0;
  /// If positive, the run ends once the waveforms and the counted monitors have ended, and the
  /// largest field is this share of what it has been.
  double decay = 0;
  /// At a component of E. It is called from many threads.
  std::function<Medium(int component, const Cell&)> medium = [](int, const Cell&) {
    return Medium();
  };
  std::vector<std::vector<float>> waveforms = {};  ///< a value for each step; zero after its end
  std::vector<Source> sources = {};
  std::vector<Monitor> monitors = {};
  Cell origin = {};  ///< the cell that messages call (0, 0, 0)
  std::vector<Pole> poles = {};
  /// Problems that share a cache differ only in their light, and in the medium within this box.
  Box changing = {.size = {}};
  std::shared_ptr<ResponseCache> cache = {};
  /// If given, it multiplies the medium's ε. Nothing else may then vary along a periodic z, and
  /// there may be no poles, mirrors or currents.
  Samples epsilon = {};

  Cell size() const { return {axes[0].cells(), axes[1].cells(), axes[2].cells()}; }
  bool is_complex() const { return axes[0].phase != 0 || axes[1].phase != 0 || axes[2].phase != 0; }
};

/// Throws an InputError for all that is wrong but the medium and the Courant limit.
void validate(const Problem& problem);

/// The longest stable step where no ε is below `least_epsilon`.
double courant_limit(const std::array<Axis, 3>& axes, double least_epsilon);

/// A pole's current J and restoring force Q, by the trapezoidal rule. That is passive for any step,
/// so poles leave the Courant limit as it is. Over a step,
///   mean = keep·J − Q + drive·strength·(mean of E),  J ← 2 mean − J,  Q ← Q + spring·mean.
/// The term in E counts as a loss, and the rest is taken from the curl of H.
struct PoleStep {
  double keep;
  double drive;
  double spring;
};

PoleStep step_of(const Pole& pole, double dt);

/// E ← E − loss·E + gain·curl H. A gain of zero makes a conductor, and so a wall.
struct Response {
  double gain;
  double loss;
  double epsilon;
  Strengths drives;  ///< each pole's drive, times its strength here
};

/// Throws an InputError that names the cell, for a medium that is not physical.
void require_physical(const Problem& problem, int component, const Cell& cell,
                      const Medium& medium);

/// Of the medium alone, which must be physical.
Response response_at(const Problem& problem, int component, const Cell& cell);

/// For a difference d along an axis: ψ ← keep·ψ + take·d, and the derivative is metric·(d + ψ).
struct Stretch {
  double metric;
  double take;
  double keep;
};

Stretch stretch_of(const Grade& grade, double dt);

/// What a source adds at a cell for each unit of its waveform.
double strength_at(const Problem& problem, const Source& source, const Cell& cell);

}  // namespace vicinal::fdtd
