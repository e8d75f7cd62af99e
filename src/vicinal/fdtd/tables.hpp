// What the kernels read and never write: responses, stretches and sources, on the device.
#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/fdtd/layout.hpp"

namespace vicinal::fdtd {

class Tables {
 public:
  Tables(Context& context, const Problem& problem, const SlabLayout& layout, DType storage);

  /// It points into this object.
  const Grid& grid() const { return grid_; }
  /// The sources, and so the fields, are kept times this.
  double field_scale() const { return field_scale_; }
  double least_epsilon() const { return least_epsilon_; }
  /// The packs that have any.
  const std::vector<Index>& sources_by_row() const { return sources_by_row_; }

 private:
  const void* keep(const Tensor& host);
  /// On the problem's axis, of cell i of a table that has a pack for each of the slab's indices.
  Index index_along(int a, Index i) const;
  void add_stretches(int a);
  void add_turns(int a);
  void add_fades(int a);
  void add_poles();
  void add_responses(const Tensor& gains);
  void add_sources(const Tensor& gains);
  void add_waveforms();

  Context* context_;
  const Problem* problem_;
  const SlabLayout* layout_;
  DType storage_;
  Grid grid_;
  double field_scale_;
  double least_epsilon_ = 0;
  std::vector<Index> sources_by_row_;
  std::vector<Tensor> kept_;
};

}  // namespace vicinal::fdtd
