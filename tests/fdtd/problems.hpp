// Problems for the tests of the grid solver, and how their results are compared.
#pragma once

#include <vector>

#include "vicinal/fdtd/solve.hpp"

namespace vicinal::test {

using Boundaries = std::array<fdtd::Boundary, 3>;

/// Empty, of unit cells, with a time step of a half.
fdtd::Problem vacuum(const fdtd::Cell& size, const Boundaries& boundaries, Index layer,
                     Index steps);

/// Everything at once: uneven cells, a medium that differs at each point, sources everywhere, and
/// monitors that cut passes short. Odd seeds have a loss that is the same for all z.
fdtd::Problem tangle(const fdtd::Cell& size, const Boundaries& boundaries, Index steps,
                     unsigned seed);

/// A wave packet without a static part, for a time step of a half.
std::vector<float> packet(double frequency, double periods);

/// The largest difference in any recording, over that recording's largest expected value.
double deviation(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected);

}  // namespace vicinal::test
