#pragma once

#include <string>

#include "vicinal/ir/region.hpp"

namespace vicinal::ir {

/// A struct named Body, which fills kernels/region/skeleton.cuh. It depends on no width or
/// number, so one kernel serves a layer at every size.
std::string cuda_body(const Region& region);

}  // namespace vicinal::ir
