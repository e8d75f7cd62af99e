// Turns what monitors integrate into the answer to a steady source, or refuses where it cannot.
#pragma once

#include <complex>

#include "vicinal/fdtd/scene/scene.hpp"

namespace vicinal::fdtd {

/// Where the first source is a ramp, a spectrum takes only whole periods from the end of the run,
/// which hold neither the rise nor the wait for the light to arrive.
void keep_steady_part(const Scene& scene, const Detector& detector, const Problem& problem,
                      Monitor& monitor);

/// Of the first source's waveform, at each of the monitor's frequencies. Throws an InputError where
/// it is too weak to divide by.
std::vector<std::complex<double>> source_spectrum(const Detector& detector, const Problem& problem,
                                                  const Monitor& monitor);

}  // namespace vicinal::fdtd
