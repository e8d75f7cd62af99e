// A simulation as its user describes it. Lengths are in micrometres, and times in those that light
// travels in vacuum. The domain is centred on the origin, and its absorbing layers lie outside it.
#pragma once

#include <limits>
#include <optional>
#include <string>

#include "vicinal/fdtd/problem.hpp"

namespace vicinal::fdtd {

using Vector = std::array<double, 3>;

inline constexpr double endless = std::numeric_limits<double>::infinity();

struct Region {
  Vector center = {};
  Vector size = {endless, endless, endless};
};

struct Material {
  double epsilon = 1;
  double conductivity = 0;  ///< in S/m
};

struct Solid {
  enum class Kind : std::uint8_t { box, cylinder, sphere, polygon, array };

  Kind kind = Kind::box;
  Region bounds;  ///< which is all that a box, a cylinder or a sphere needs
  int axis = 2;   ///< of a cylinder
  std::vector<std::array<double, 2>> vertices;
  Tensor epsilons;  ///< of an array: float32, with three axes
  Material material;
};

struct Waveform {
  enum class Kind : std::uint8_t { pulse, ramp, samples };

  Kind kind = Kind::pulse;
  std::vector<double> wavelengths;
  double periods = 5;  ///< that a ramp takes
  std::vector<double> values;
  std::optional<double> interval;  ///< between them; by default the time step
};

struct Emitter {
  Region region;
  std::optional<int> normal;  ///< of a plane
  int component = 0;
  double amplitude = 1;
  double waist = endless;
  Waveform waveform;
};

struct Detector {
  enum class Kind : std::uint8_t { probe, snapshot, dft, flux, epsilon };

  Kind kind = Kind::probe;
  std::string name;
  Region region;
  int normal = 0;  ///< of a flux
  std::vector<int> components;
  std::vector<double> wavelengths;
  std::vector<double> times;  ///< of snapshots, evenly spaced
  std::optional<Index> every;
  std::string relative_to;  ///< the flux in the reference run that this one is divided by
};

inline constexpr std::array<std::string_view, 5> detector_names{"probe", "snapshot", "dft", "flux",
                                                                "epsilon"};

struct Scene {
  struct Edge {
    Boundary boundary = Boundary::pml;
    std::optional<double> thickness;
  };

  Vector size = {};       ///< zero along an axis in which nothing varies
  double resolution = 0;  ///< cells in a micrometre
  std::vector<double> z_spacing;
  std::array<Edge, 3> edges;
  Material background;
  std::vector<Solid> solids;                    ///< each covers those before it
  std::optional<std::vector<Solid>> reference;  ///< in their place, for a second run
  std::vector<Emitter> emitters;
  std::vector<Detector> detectors;
  std::optional<double> time_step;
  std::optional<double> time;
  std::optional<double> decay;
};

}  // namespace vicinal::fdtd
