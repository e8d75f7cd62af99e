// Halves a problem whose fields are symmetric about the middle of an axis.
//
// The half keeps the cells from the middle on, between two more that conduct. A magnetic wall needs
// nothing of the kernels: the cell behind it is endlessly wide, so its H stays zero, and E on the
// wall takes its difference over half a cell.
#pragma once

#include "vicinal/fdtd/problem.hpp"

namespace vicinal::fdtd {

/// It refers to the problem, and its half refers to it.
class Folding {
 public:
  /// Throws an InputError if the cells or the sources lack the symmetry. The half's medium throws
  /// one where the whole's lacks it.
  Folding(const Problem& whole, int axis);
  Folding(const Folding&) = delete;
  Folding& operator=(const Folding&) = delete;

  const Problem& half() const { return half_; }
  /// Turns the half's recordings into the whole's.
  void unfold(std::vector<Tensor>& recordings) const;

 private:
  struct Asymmetry {
    double largest = 0;  ///< amplitude
    double worst = 0;    ///< difference from an image
  };

  Index cells() const { return whole_->axes[axis_].cells(); }
  /// Whether a component lies in the middles of the cells along the axis.
  bool is_midway(int component) const { return (component % 3 == axis_) == (component < 3); }
  double parity(int component) const;
  Cell image_of(int component, Cell cell) const;
  Cell in_whole(Cell cell) const;
  /// The half's cells that hold a box, or its image.
  Box folded(Box box) const;

  void fold_axis();
  Medium medium_at(int component, const Cell& cell) const;
  /// Of the sum of sources with one waveform, part and component.
  Asymmetry asymmetry_of(const std::vector<const Source*>& alike) const;
  void require_symmetric_sources() const;
  [[noreturn]] void refuse(std::string_view what) const;

  const Problem* whole_;
  int axis_;
  Problem half_;
};

}  // namespace vicinal::fdtd
