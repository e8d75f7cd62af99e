#include "vicinal/fdtd/scene/materials.hpp"

#include <algorithm>
#include <numbers>

#include <fmt/format.h>

namespace vicinal::fdtd {
namespace {

constexpr double radians = 2 * std::numbers::pi;

struct Term {
  Pole pole;
  double strength;
};

struct Fit {
  double shortest;  ///< of the wavelengths at which it holds
  double longest;
  double epsilon;
  std::vector<Term> terms;
};

/// B λ² / (λ² − C²).
Term sellmeier(double b, double c) {
  return {{.frequency = radians / c}, b * std::pow(radians / c, 2)};
}

/// In electronvolts, for gold's plasma frequency of 9.03.
Term of_gold(double fraction, double damping, double energy) {
  constexpr double per_electronvolt = radians / 1.23984198;
  return {{energy * per_electronvolt, damping * per_electronvolt},
          fraction * std::pow(9.03 * per_electronvolt, 2)};
}

constexpr std::array<std::string_view, 4> fit_names{"silicon", "silica", "nitride", "gold"};

const Fit& fit_of(int number) {
  static const std::array<Fit, fit_names.size()> fits{{
      // Salzberg and Villa, J. Opt. Soc. Am. 47, 244 (1957), in the formula of Tatian, Appl. Opt.
      // 23, 4477 (1984). One pole follows its index within 6e-5 from 1.36 to 2.5 µm, and is
      // continued into the O band.
      {1.25, 2.5, 3.61317252, {sellmeier(8.05951247, 0.34573919)}},
      // Malitson, J. Opt. Soc. Am. 55, 1205 (1965), with one ultraviolet pole for two, within 2e-6.
      {0.4, 2.5, 1.25977259, {sellmeier(0.84433715, 0.10189825), sellmeier(0.8974794, 9.896161)}},
      // Luke, Okawachi, Lamont, Gaeta and Lipson, Opt. Lett. 40, 4823 (2015).
      {0.31, 5.5, 1, {sellmeier(3.0249, 0.1353406), sellmeier(40314, 1239.842)}},
      // Rakić, Djurišić, Elazar and Majewski, Appl. Opt. 37, 5271 (1998).
      {0.25,
       6.2,
       1,
       {of_gold(0.760, 0.053, 0), of_gold(0.024, 0.241, 0.415), of_gold(0.010, 0.345, 0.830),
        of_gold(0.071, 0.870, 2.969), of_gold(0.601, 2.494, 4.304), of_gold(4.384, 2.214, 13.32)}},
  }};
  return fits.at(number);
}

void require_fit_at(const Entry& name, int number, double wavelength) {
  const Fit& fit = fit_of(number);
  if (wavelength >= fit.shortest && wavelength <= fit.longest) return;
  name.fail(
      fmt::format("is {}, whose fit holds from {:g} to {:g} micrometres, and not at {:g}; "
                  "give the material's own poles or index",
                  fit_names.at(number), fit.shortest, fit.longest, wavelength));
}

double passive(const Entry& entry) {
  if (entry.number() < 0) {
    entry.fail("is negative, so this fit has gain and is unstable; fit it again with none under 0");
  }
  return entry.number();
}

}  // namespace

std::complex<double> permittivity(const Material& material, const std::vector<Pole>& poles,
                                  double omega) {
  std::complex<double> epsilon(material.epsilon, material.conductivity * loss_per_siemens / omega);
  for (std::size_t p = 0; p < poles.size(); ++p) {
    if (material.strengths[p] == 0) continue;
    const auto [frequency, damping] = poles[p];
    epsilon += static_cast<double>(material.strengths[p]) /
               std::complex(frequency * frequency - omega * omega, -damping * omega);
  }
  return epsilon;
}

Material MaterialReader::read(const Entry& entry) {
  if (entry.find("material")) return read_named(entry);
  if (const auto wavelength = entry.find("wavelength")) wavelength->fail("needs a \"material\"");
  const auto index = entry.find("index");
  const auto epsilon = entry.find("epsilon");
  if (index.has_value() == epsilon.has_value()) {
    entry.fail("needs either \"index\" or \"epsilon\", or else a \"material\"");
  }
  Material material;
  if (index) material.epsilon = index->positive() * index->positive();
  if (epsilon) material.epsilon = epsilon->positive();
  if (const auto given = entry.find("conductivity")) material.conductivity = given->not_negative();
  read_poles(entry, material);
  return material;
}

Material MaterialReader::read_named(const Entry& entry) {
  for (const std::string_view key : std::span(material_keys).subspan(2)) {
    if (const auto other = entry.find(key)) other->fail("cannot go with a \"material\"; keep one");
  }
  const Entry name = entry["material"];
  const int number = name.choice(fit_names);
  const Fit& fit = fit_of(number);
  Material material{fit.epsilon};
  const auto wavelength = entry.find("wavelength");
  std::vector<Pole> own;
  MaterialReader alone(own);
  for (const auto& [pole, strength] : fit.terms) {
    (wavelength ? alone : *this).add_pole(name, pole, strength, material);
  }
  if (!wavelength) {
    named_.emplace_back(name, number);
    return material;
  }
  require_fit_at(name, number, wavelength->positive());
  const double epsilon = permittivity(material, own, radians / wavelength->positive()).real();
  if (fit_names.at(number) == "gold") wavelength->fail("cannot fix a metal's index; leave it out");
  return {epsilon};
}

void MaterialReader::read_poles(const Entry& entry, Material& material) {
  const auto damping_of = [](const Entry& term) {
    const auto damping = term.find("damping");
    return damping ? radians * passive(*damping) : 0;
  };
  for (const Entry& term : entry.items("lorentz")) {
    term.allow({"strength", "frequency", "damping"});
    const double frequency = radians * term["frequency"].positive();
    add_pole(term, {frequency, damping_of(term)}, passive(term["strength"]) * frequency * frequency,
             material);
  }
  for (const Entry& term : entry.items("drude")) {
    term.allow({"frequency", "damping"});
    add_pole(term, {0, damping_of(term)}, std::pow(radians * term["frequency"].positive(), 2),
             material);
  }
}

void MaterialReader::add_pole(const Entry& entry, const Pole& pole, double strength,
                              Material& material) {
  if (strength > 1e20) entry.fail("is far too strong; give frequencies in 1/micrometre");
  const auto place = static_cast<std::size_t>(std::ranges::find(*poles_, pole) - poles_->begin());
  if (place == most_poles) {
    entry.fail(fmt::format("takes the scene past {} distinct poles; use fewer", most_poles));
  }
  if (place == poles_->size()) poles_->push_back(pole);
  material.strengths.at(place) += static_cast<float>(strength);
}

void MaterialReader::require_known_at(const std::vector<double>& wavelengths) const {
  for (const auto& [name, number] : named_) {
    for (const double wavelength : wavelengths) require_fit_at(name, number, wavelength);
  }
}

}  // namespace vicinal::fdtd
