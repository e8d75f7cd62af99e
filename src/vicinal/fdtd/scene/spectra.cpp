#include "vicinal/fdtd/scene/spectra.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::fdtd {
namespace {

[[noreturn]] void refuse_wavelength(const Detector& detector, double wavelength) {
  throw InputError(fmt::format(
      "the first source has almost no light at the wavelength {:g}, so the monitor {} would be "
      "noise there; give that source a pulse that covers it, or leave it out",
      wavelength, quote(detector.name)));
}

}  // namespace

void keep_steady_part(const Scene& scene, const Detector& detector, const Problem& problem,
                      Monitor& monitor) {
  const Waveform& ramp = scene.emitters.front().waveform;
  if (ramp.kind != Waveform::Kind::ramp || detector.wavelengths.empty()) return;
  const double period = ramp.wavelengths.front();
  for (const double wavelength : detector.wavelengths) {
    if (std::abs(wavelength / period - 1) > 1e-6) refuse_wavelength(detector, wavelength);
  }
  const double dt = problem.dt / scene.resolution;
  const double interval = static_cast<double>(monitor.every) * dt;
  const double steady = static_cast<double>(problem.steps) * dt - ramp.periods * period;
  if (steady < 2 * period) {
    throw InputError(fmt::format(
        "the monitor {} needs the first source to be steady for two periods; raise \"time\" well "
        "over {:g}",
        quote(detector.name), (ramp.periods + 2) * period));
  }

  // What the negative frequency adds to the sum, which is nothing over whole half periods.
  const auto leak = [turn = 2 * std::numbers::pi * interval / period](Index count) {
    return std::abs(std::sin(turn * static_cast<double>(count))) / static_cast<double>(count);
  };
  const Index most = std::max<Index>(static_cast<Index>(steady / 2 / interval), 1);
  monitor.count = most;
  for (Index count = most - 1; count > std::max(most / 2, most - 1000); --count) {
    if (leak(count) < leak(monitor.count)) monitor.count = count;
  }
  monitor.first =
      std::max<Index>(problem.steps / monitor.every - monitor.count + 1, 1) * monitor.every - 1;
}

std::vector<std::complex<double>> source_spectrum(const Detector& detector, const Problem& problem,
                                                  const Monitor& monitor) {
  const std::vector<float>& waveform = problem.waveforms.front();
  // A steady source is sampled as the monitor is, and any other at every step.
  const Monitor taken = monitor.count > 0 ? monitor : Monitor();
  const Index samples = taken.samples_in(std::ssize(waveform));
  std::vector<std::complex<double>> spectrum(monitor.frequencies.size());
  std::vector<char> is_weak(spectrum.size());
  parallel_for(std::ssize(spectrum), 16, [&](Index f) {
    const double turn = 2 * std::numbers::pi * monitor.frequencies[f] * problem.dt;
    double most = 0;
    for (Index i = 0; i < samples; ++i) {
      const Index step = taken.first + i * taken.every;
      const double value = waveform[step] * problem.dt * static_cast<double>(taken.every);
      spectrum[f] += value * std::polar(1.0, turn * (static_cast<double>(step) + 0.5));
      most += std::abs(value);
    }
    is_weak[f] = std::abs(spectrum[f]) <= 1e-3 * most ? 1 : 0;
  });
  if (const auto weak = std::ranges::find(is_weak, 1); weak != is_weak.end()) {
    refuse_wavelength(detector, detector.wavelengths[weak - is_weak.begin()]);
  }
  return spectrum;
}

}  // namespace vicinal::fdtd
