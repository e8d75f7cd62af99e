// Where a scene's cells lie.
#pragma once

#include "vicinal/fdtd/scene/scene.hpp"

namespace vicinal::fdtd {

/// One axis. Its samples lie at the corners of the cells, or, where `half` is true, in their
/// middles.
class Ruler {
 public:
  Ruler(const Scene& scene, int axis);

  Index cells() const { return std::ssize(edges_) - 1; }
  bool is_flat() const { return size_ == 0; }
  bool is_periodic() const { return boundary_ == Boundary::periodic; }
  double size() const { return size_; }
  Boundary boundary() const { return boundary_; }
  double wavevector() const { return wavevector_; }
  /// The cells of each absorbing layer.
  Index layer() const { return layer_; }
  /// Of the cells, with the last one's far edge.
  const std::vector<double>& edges() const { return edges_; }
  /// For the solver, whose unit of length is a cell of the scene's resolution.
  Axis to_axis(double resolution) const;

  double position(Index cell, bool half) const;
  /// The stretch that a sample stands for.
  std::array<double, 2> reach(Index cell, bool half) const;
  /// The cell of the domain whose corner is nearest.
  Index nearest(double position) const;
  /// The first of the domain's cells in a stretch, and their count, which is at least 1.
  std::array<Index, 2> cells_in(double center, double size) const;

  /// For each sample, how much of a stretch it stands for; of a point, the samples share 1. A
  /// stretch that reaches the domain's end goes on through the layer there, if `through_layers`.
  std::vector<double> weights(double center, double size, bool half, bool through_layers) const;

 private:
  double edge(Index i) const;

  double size_;
  Boundary boundary_;
  double wavevector_;
  Mirror mirror_;
  Index layer_ = 0;
  std::vector<double> edges_;
};

using Mesh = std::array<Ruler, 3>;

/// Throws a MemoryError for an axis of more cells than any machine could hold.
Mesh make_mesh(const Scene& scene);

/// The cells of the domain that a region covers.
Box box_of(const Mesh& mesh, const Region& region);

}  // namespace vicinal::fdtd
