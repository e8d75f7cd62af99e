// What the kernels read and never write: responses, stretches and sources, on the device.
#pragma once

#include "vicinal/fdtd/kernels/kernels.hpp"
#include "vicinal/fdtd/responses.hpp"

namespace vicinal::fdtd {

class Tables {
 public:
  Tables(Context& context, const Problem& problem, const SlabLayout& layout,
         const Kernels& kernels);

  /// It points into this object.
  const Grid& grid() const { return grid_; }
  /// The sources, and so the fields, are kept times this.
  double field_scale() const { return field_scale_; }
  double least_epsilon() const { return least_epsilon_; }
  /// The packs that have any.
  const std::vector<Index>& sources_by_row() const { return sources_by_row_; }

 private:
  const void* keep(const Tensor& table);
  /// A table with so many packs for each side of each of the slab's indices along an axis.
  /// `values_at(index, side)` takes the problem's index, which may lie outside it.
  template <std::size_t Count, class ValuesAt>
  const void* along_axis(int a, const ValuesAt& values_at);
  void add_axis(int a);
  void add_poles();
  void add_responses(const Responses& responses);
  void add_sources(const Kernels& kernels, const Tensor& gains);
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
