// Runs a scene, and gives its results in the scene's own units.
#pragma once

#include <map>

#include "vicinal/fdtd/scene/scene.hpp"
#include "vicinal/fdtd/solve.hpp"
#include "vicinal/io/png.hpp"

namespace vicinal::fdtd {

/// What a detector saw. Spectra are divided by that of the first source's waveform.
struct Reading {
  Detector detector;
  std::array<std::vector<double>, 3> corners;  ///< of its cells, along each axis
  std::vector<double> times;                   ///< of E in each sample
  Tensor values;  ///< as a `Monitor` shapes them; of ε, [3, x, y, z]; absent for a flux
  std::vector<double> flux;
  std::vector<double> reference;  ///< the flux that it is relative to, if there was a second run
};

struct Picture {
  std::string name;
  Image image;
};

struct Outcome {
  Cell cells = {};  ///< with the absorbing layers
  double time_step = 0;
  Solution solution;  ///< of the main run, without its recordings
  std::vector<Reading> readings;
  std::vector<Picture> pictures;
  std::vector<std::string> warnings;
  std::vector<Tensor> taps;  ///< [wavelength, component, x, y, z, 2]
  /// What was worked out from those: files by their names, and JSON for the summary.
  std::map<std::string, std::string> texts;
  std::string notes = "{}";
};

/// All ranks call it together, and rank 0 gets the readings.
Outcome simulate(Communicator& communicator, const Scene& scene, const SolveOptions& options = {},
                 bool draws = true);

}  // namespace vicinal::fdtd
