// From a scene to the solver's problem.
#pragma once

#include "vicinal/fdtd/scene/structure.hpp"

namespace vicinal::fdtd {

double time_step_of(const Scene& scene, const Mesh& mesh);

/// A value for each step until it ends, or for that many.
std::vector<float> sample_waveform(const Waveform& waveform, double dt, Index steps);

/// All but those of ε, and then one for each tap.
std::vector<Detector> detectors_of_fields(const Scene& scene);

/// It refers to the scene, the mesh and the structure, and has a monitor for each of those
/// detectors. Its unit of length and time is 1 / resolution micrometres.
Problem build_problem(const Scene& scene, const Mesh& mesh, const Structure& structure);

/// The cells that a detector reads: for a flux, those on either side of its plane.
Box box_of(const Mesh& mesh, const Detector& detector);

}  // namespace vicinal::fdtd
