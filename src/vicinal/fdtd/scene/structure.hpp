// A scene's shapes, averaged over each cell.
//
// Across an interface it is D that is continuous, and along it E. So a component normal to it sees
// the harmonic mean of ε, and one along it the plain mean. That keeps the error of second order.
#pragma once

#include "vicinal/fdtd/scene/mesh.hpp"

namespace vicinal::fdtd {

/// It refers to its mesh and scene. At the domain's ends it goes on unchanged, or wraps round.
class Structure {
 public:
  Structure(const Mesh& mesh, const Scene& scene, const std::vector<Solid>& solids);
  Structure(const Structure&) = delete;
  Structure& operator=(const Structure&) = delete;

  /// What a component of E sees.
  Material at(int component, const Cell& cell) const;
  /// Its real ε in the middle of the first source's band.
  double epsilon_at(int component, const Cell& cell) const;

 private:
  struct Blend;

  /// The stretch of an axis that a component stands for.
  struct Sample {
    double center;
    double size;
    double inside;  ///< the center, brought into the domain
    Index bin;
    bool wraps;
  };

  void fill_patch_cache() const;
  Material of_shapes(int component, const Cell& cell) const;
  /// Adds a part of a cell to the sum, and gives its own mean ε.
  double blend(const std::vector<const Solid*>& cutting, const Material& behind, const Region& part,
               double weight, Blend& sum) const;
  Material average(int component, const std::vector<const Solid*>& cutting, const Material& behind,
                   const Region& cell) const;

  const Mesh* mesh_;
  const Scene* scene_;
  std::vector<Solid> solids_;
  /// The domain is cut into these, so that a cell need not ask each of a crystal's many holes.
  Box bins_;
  std::array<std::vector<std::array<Sample, 2>>, 3> samples_;  ///< at corners, and in middles
  std::vector<std::vector<const Solid*>> nearby_;  ///< for each bin, from the uppermost down
};

}  // namespace vicinal::fdtd
