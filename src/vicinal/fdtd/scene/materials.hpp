// Materials in a scene's JSON, and those that it may name.
#pragma once

#include <complex>

#include "vicinal/fdtd/scene/entry.hpp"

namespace vicinal::fdtd {

/// An array takes only the last two.
inline constexpr std::array<std::string_view, 7> material_keys{
    "material", "wavelength", "lorentz", "drude", "index", "epsilon", "conductivity"};

/// For fields that vary as exp(−iωt), where ω is 2π over the wavelength.
std::complex<double> permittivity(const Material& material, const std::vector<Pole>& poles,
                                  double omega);

class MaterialReader {
 public:
  /// It adds to the poles those that are new.
  explicit MaterialReader(std::vector<Pole>& poles) : poles_(&poles) {}

  Material read(const Entry& entry);
  /// Throws an InputError if a material that was named is not known there.
  void require_known_at(const std::vector<double>& wavelengths) const;

 private:
  Material read_named(const Entry& entry);
  void read_poles(const Entry& entry, Material& material);
  void add_pole(const Entry& entry, const Pole& pole, double strength, Material& material);

  std::vector<Pole>* poles_;
  std::vector<std::pair<Entry, int>> named_;
};

}  // namespace vicinal::fdtd
