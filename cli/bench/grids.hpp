// The grids that `bench fdtd` steps.
#pragma once

#include "vicinal/fdtd/problem.hpp"

namespace vicinal::cli {

enum class GridKind : std::uint8_t {
  fdtdz,     ///< 1000 cells wide, as high as fdtdz allows in each precision, and lit from a y plane
  cube,      ///< of 512 cells, with PML on six faces
  rounding,  ///< the first, 300 cells wide and the same in both precisions
  fdtdz_z,   ///< the first, lit from a z plane
};

inline constexpr std::array<std::string_view, 4> grid_kind_names{"fdtdz", "cube", "rounding",
                                                                 "fdtdz-z"};

struct GridWork {
  fdtd::Cell size;  ///< what is counted, without any cells that the solver adds
  fdtd::Problem problem;
};

GridWork make_grid_work(GridKind kind, double scale, DType storage, Index steps);

}  // namespace vicinal::cli
