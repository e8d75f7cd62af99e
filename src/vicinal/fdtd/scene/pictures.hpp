#pragma once

#include "vicinal/fdtd/scene/simulate.hpp"
#include "vicinal/fdtd/scene/structure.hpp"

namespace vicinal::fdtd {

/// Cuts of the structure through the origin, and the field of each snapshot and DFT that is more
/// than a point: its strongest component, in the last sample or at the middle wavelength.
std::vector<Picture> draw_pictures(const Mesh& mesh, const Structure& structure,
                                   const std::vector<Reading>& readings);

}  // namespace vicinal::fdtd
