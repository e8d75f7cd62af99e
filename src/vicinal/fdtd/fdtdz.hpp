// The problem that fdtdz's arguments describe.
#pragma once

#include "vicinal/fdtd/problem.hpp"

namespace vicinal::fdtd {

/// By fdtdz's names. The tensors are contiguous float32. All but `epsilon` are in host memory.
struct FdtdzArguments {
  Tensor epsilon;
  double dt = 0;
  Tensor source_field;
  Tensor source_waveform;
  Index source_position = 0;
  Tensor absorption_mask;
  Tensor pml_kappa;
  Tensor pml_sigma;
  Tensor pml_alpha;
  std::array<Index, 2> pml_widths = {};
  std::array<Index, 3> output_steps = {};  ///< start, stop and interval
  Cell offset = {};
};

/// Its one monitor records fdtdz's result. Throws an InputError that names the argument at fault.
Problem fdtdz_problem(const FdtdzArguments& arguments);

}  // namespace vicinal::fdtd
