#pragma once

#include "vicinal/fdtd/problem.hpp"

namespace vicinal::fdtd {

/// All of a problem's steps in float64, cell by cell. It gives what `solve` gives for each monitor.
std::vector<Tensor> solve_reference(const Problem& problem);

}  // namespace vicinal::fdtd
