// A simulation as its user describes it. Lengths are in micrometres, and times in those that light
// travels in vacuum. The domain is centred on the origin, and its absorbing layers lie outside it.
#pragma once

#include <limits>
#include <optional>
#include <string>

#include "vicinal/fdtd/responses.hpp"

namespace vicinal::fdtd {

using Vector = std::array<double, 3>;

inline constexpr double endless = std::numeric_limits<double>::infinity();

struct Region {
  Vector center = {};
  Vector size = {endless, endless, endless};
};

struct Material {
  double epsilon = 1;        ///< at frequencies above its poles
  double conductivity = 0;   ///< in S/m
  Strengths strengths = {};  ///< of the scene's poles
};

/// The impedance of vacuum in ohms, times a micrometre in metres.
inline constexpr double loss_per_siemens = 376.730313e-6;

class Outline;

struct Solid {
  enum class Kind : std::uint8_t { box, cylinder, sphere, polygon, array };

  Kind kind = Kind::box;
  Region bounds;  ///< which is all that a box, a cylinder or a sphere needs
  int axis = 2;   ///< of a cylinder
  std::vector<std::array<double, 2>> vertices;
  std::shared_ptr<const Outline> outline;  ///< of those, once it is part of a structure
  Tensor epsilons;                         ///< of an array: float32, with three axes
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

/// A current density on the mesh's own cells, with a value of its waveform for each step.
struct Current {
  int component = 0;
  Cell first = {};
  Tensor densities;  ///< float32, with three axes
  std::vector<float> waveform;
  bool is_projected = false;  ///< as a `Source` may be
};

/// The spectrum of E on the mesh's own cells.
struct Tap {
  Box box;
  std::vector<double> wavelengths;
};

/// What a patch's array does not change. Its first run fills this.
struct PatchCache {
  ResponseCache outside;
  std::once_flag once;
  /// What the shapes give each of its own cells: ε, conductivity, and each pole's strength.
  std::vector<double> inside;
};

/// A region that is cut out of the shapes. The cells that it touches get its share of ε from an
/// array, so their ε is linear in that.
struct Patch {
  Region region;
  Cell first = {};
  Tensor added;  ///< float32, as [component, x, y, z]
  std::shared_ptr<PatchCache> cache;

  Box cells() const { return {first, {added.shape()[1], added.shape()[2], added.shape()[3]}}; }
};

/// A cut across a waveguide, with one of its modes. The Python package solves for that, and puts
/// currents and taps in its place.
struct Guide {
  enum class Role : std::uint8_t { port, source, monitor };

  Role role = Role::port;
  std::string name;  ///< of a source, its place in the scene
  Region region;
  int normal = 0;
  int direction = 1;  ///< or -1; of a port, into the device
  Index mode = 0;
  std::optional<int> component;  ///< only modes whose E is mostly along it count
  double amplitude = 1;          ///< 0 for a port that only listens
  std::vector<double> wavelengths;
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
  std::string relative_to;   ///< the flux in the reference run that this one is divided by
  std::optional<Box> cells;  ///< of a tap, in place of the region
};

inline constexpr std::array<std::string_view, 5> detector_names{"probe", "snapshot", "dft", "flux",
                                                                "epsilon"};

struct Scene {
  struct Edge {
    Boundary boundary = Boundary::pml;
    std::optional<double> thickness;
    double wavevector = 0;  ///< Bloch's, in radians a micrometre
    Mirror mirror = Mirror::none;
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
  std::vector<Pole> poles;
  /// The angular frequency in the middle of the first source's band, for which dispersive
  /// materials are averaged. Without a band they count as static.
  double omega = 1e-6;
  std::vector<Guide> guides;
  std::vector<Current> currents;
  std::vector<Tap> taps;
  Patch patch;
};

}  // namespace vicinal::fdtd
