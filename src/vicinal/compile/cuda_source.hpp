#pragma once

#include <string>

#include "vicinal/ir/region.hpp"

namespace vicinal::ir {

/// A struct named Body, which fills kernels/region/skeleton.cuh. It depends on no width, type or
/// number, so one kernel serves a layer at every size and precision.
std::string cuda_body(const Region& region);

}  // namespace vicinal::ir
