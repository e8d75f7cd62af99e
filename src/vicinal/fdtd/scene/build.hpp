// From a scene to the solver's problem.
#pragma once

#include "vicinal/fdtd/scene/structure.hpp"

namespace vicinal::fdtd {

/// It refers to the structure, and has a monitor for each detector but those of ε. Its unit of
/// length and time is 1 / resolution micrometres.
Problem build_problem(const Scene& scene, const Mesh& mesh, const Structure& structure);

/// The cells that a detector reads: for a flux, those on either side of its plane.
Box box_of(const Mesh& mesh, const Detector& detector);

}  // namespace vicinal::fdtd
